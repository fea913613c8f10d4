"""The GPU kit: checks and benchmarks of the trainer that need only a compiler, PyTorch and transformers."""
