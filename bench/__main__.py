"""Runs the named benchmarks, or all of them."""

import argparse
import importlib
import pkgutil
import signal
import sys
from pathlib import Path

# A trailing underscore keeps a file from hiding a standard module from the scripts in this folder.
available = {
    module.name.rstrip("_"): module.name
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if module.name[0] != "_"
}
parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(available))
parser.add_argument(
    "--runs", type=Path, metavar="FILE", help="for planner: a table of measured runs to predict"
)
parser.add_argument("--source", type=Path, metavar="DIR", help="for kueue: a checkout of Kueue to build")
arguments = parser.parse_args()
if (arguments.source is None) == ("kueue" in arguments.names) or (
    arguments.source and arguments.names != ["kueue"]
):
    parser.error("the benchmark kueue runs alone, with --source")
# As for Ctrl-C, so that a benchmark takes its cluster down.
signal.signal(signal.SIGTERM, signal.default_int_handler)
if arguments.source:
    sys.exit(importlib.import_module("bench.kueue").main(arguments.source.resolve()))
if arguments.runs:
    if arguments.names != ["planner"]:
        parser.error("--runs is for the benchmark planner alone")
    sys.exit(importlib.import_module("bench._published_runs").score(arguments.runs))
wanted = arguments.names or [name for name in available if name != "kueue"]
if unknown := set(wanted) - set(available):
    sys.exit(
        f"./dev bench: there is no benchmark {', '.join(sorted(unknown))}. Choose from {', '.join(available)}"
    )
sys.exit(max(importlib.import_module(f"bench.{available[name]}").main() for name in wanted))
