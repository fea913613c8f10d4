"""Compiles the kit's programs."""

import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

KIT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Programs:
    trainer: Path
    probe: Path
    emulated_probe: Path  # built only for a run on the CPU


def failure_of(command: list[str], environment: dict[str, str]) -> str | None:
    """What it printed, if it fails. An interruption ends the compilers too."""
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as process:
        try:
            printed = process.communicate()[0]
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGTERM)
            raise
    return f"{printed}exit code {process.returncode}" if process.returncode else None


def build(on_cpu: bool, definitions: list[str]) -> Programs:
    import torch

    for tool in ("cmake", "ninja", *(["nvcc"] if torch.version.cuda else [])):
        if not shutil.which(tool):
            sys.exit(f"The kit needs {tool} on the PATH.")
    # One machine may have a PyTorch for its GPU and another for --cpu.
    folder, began = KIT / ("build-cuda" if torch.version.cuda else "build"), time.monotonic()
    programs = Programs(
        folder / "bin/deepscale-trainer",
        folder / "tests/bin/deepscale-probe",
        folder / "tests/bin/deepscale-probe-emulated",
    )
    cores = len(os.sched_getaffinity(0))
    nvidia = Path(torch.__file__).parents[1] / "nvidia"  # the wheels that PyTorch's depends on
    prefixes = [torch.utils.cmake_prefix_path, nvidia / "cudnn", nvidia / "nccl", KIT / "third-party"]
    configure = [
        *("cmake", "-GNinja", "--log-level=ERROR", "-S", str(KIT), "-B", str(folder)),
        "-DCMAKE_BUILD_TYPE=Release",
        "-DCMAKE_CXX_FLAGS_RELEASE=-O2",
        f"-DCMAKE_PREFIX_PATH={';'.join(map(str, prefixes))}",
        # The linker does not find all that the wheel's libraries load, though they do.
        "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined",
        *(["-DCMAKE_UNITY_BUILD_BATCH_SIZE=4"] if cores >= 8 else []),
        *(f"-D{definition}" for definition in definitions),
    ]
    targets = [
        programs.trainer.name,
        programs.probe.name,
        *([programs.emulated_probe.name] if on_cpu else []),
    ]
    architecture = "{}.{}".format(*torch.cuda.get_device_capability()) if torch.cuda.is_available() else "9.0"
    environment = {"TORCH_CUDA_ARCH_LIST": architecture} | dict(os.environ)
    print(f"Building against PyTorch {torch.__version__} on {cores} cores", flush=True)
    for command in (configure, ["cmake", "--build", str(folder), "-j", str(cores), "--target", *targets]):
        if printed := failure_of(command, environment):
            advice = f"If the kit has moved, or PyTorch or the compiler has changed, delete {folder}."
            sys.exit(f"{printed}\nThe build failed. {advice}")
    print(f"Built in {time.monotonic() - began:.0f} s", flush=True)
    return programs
