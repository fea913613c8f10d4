"""The benchmarks of `./dev bench`. Each module has a `main` that returns the exit code."""
