"""Builds the trainer against this Python's PyTorch, and then checks it or measures it."""

import argparse
import importlib.metadata
import os
import re
import signal
import sys
import tempfile
from pathlib import Path

from gpu_kit.build import build
from gpu_kit.cases import CASES

OLDEST = {"torch": (2, 10), "transformers": (5, 0)}


def installed_version(package: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, re.findall(r"\d+", importlib.metadata.version(package))[:2]))
    except importlib.metadata.PackageNotFoundError:
        return ()


def minutes(text: str) -> float:
    if not 0 < float(text) <= 10_000:
        raise argparse.ArgumentTypeError("it must be above 0, and at most 10000")
    return float(text)


def parse_arguments() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--cpu", action="store_true", help="run on the CPU, at tiny sizes")
    common.add_argument(
        "-D", dest="definitions", action="append", default=[], metavar="NAME=VALUE", help="passed to CMake"
    )
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("check", parents=[common], help="are the kernels right, and do runs repeat their bits?")
    bench = verbs.add_parser("bench", parents=[common], help="speed and memory beside transformers")
    bench.add_argument("--case", action="append", choices=CASES, help="repeatable; by default all")
    bench.add_argument(
        "--minutes", type=minutes, default=7.5, help="stop measuring after this long (default 7.5)"
    )
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    for name, oldest in OLDEST.items():
        if installed_version(name) < oldest:
            sys.exit(
                f"{sys.executable} lacks {name} {oldest[0]}.{oldest[1]} or later."
                " Install it with pip, or put another python3 on the PATH."
            )
    import torch

    if not arguments.cpu and not torch.cuda.is_available():
        sys.exit(
            f"PyTorch {torch.__version__} finds no GPU. Check nvidia-smi, and that it is a build for CUDA."
            " To try the kit without a GPU, add --cpu."
        )
    os.environ.update(DEEPSCALE_DEVICE="cpu" if arguments.cpu else "cuda", HF_HUB_OFFLINE="1")
    os.environ.pop("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", None)  # or fp32 would not be fp32
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no rank is left behind
    programs = build(arguments.cpu, arguments.definitions)
    with tempfile.TemporaryDirectory(prefix="gpu-kit-") as work:
        if arguments.verb == "check":
            from gpu_kit.check import check

            return check(programs, Path(work), arguments.cpu)
        from gpu_kit.bench import bench

        return bench(programs, Path(work), arguments.cpu, arguments.case or list(CASES), arguments.minutes)


try:
    sys.exit(main())
except KeyboardInterrupt:
    sys.exit("Stopped.")
