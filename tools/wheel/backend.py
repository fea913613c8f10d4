"""What pip calls to build the wheel: scikit-build-core, with a compiler of our own and the user's PyTorch.

The build takes the PyTorch that is installed where pip runs, or else the release in environment.yml. It has
CUDA if that does, unless DEEPSCALE_DEVICE is cpu.
"""

import importlib.metadata
import os
import platform
import re
import runpy
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scikit_build_core import build as scikit_build

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
Settings = dict[str, Any] | None

build_sdist = scikit_build.build_sdist
prepare_metadata_for_build_wheel = scikit_build.prepare_metadata_for_build_wheel


@dataclass(frozen=True)
class Torch:
    folder: Path
    version: str
    cuda: str  # empty for a build without


def installed_torch() -> Torch | None:
    """pip takes the user's packages off the path of a build, but they are still where sysconfig says."""
    schemes = [sysconfig.get_default_scheme(), *(["posix_user"] if sys.prefix == sys.base_prefix else [])]
    for packages in [*(sysconfig.get_path("platlib", scheme) for scheme in schemes), *sys.path]:
        if (file := Path(packages, "torch/version.py")).exists():
            facts = runpy.run_path(str(file))
            cuda = "" if os.environ.get("DEEPSCALE_DEVICE") == "cpu" else facts["cuda"] or ""
            return Torch(file.parent, facts["__version__"].partition("+")[0], cuda)
    return None


def torch_requirement() -> str:
    torch = installed_torch()
    ours = re.findall(r"pytorch=([\d.]+)", (CHECKOUT / "environment.yml").read_text())[0]
    return f"torch=={torch.version if torch else ours}"


def dynamic_metadata(_settings: Mapping[str, Any], _project: Mapping[str, Any]) -> dict[str, Any]:
    version = re.findall(r"project\(DeepScale VERSION (\S+)", (CHECKOUT / "CMakeLists.txt").read_text())[0]
    return {"version": version, "dependencies": [torch_requirement(), "numpy"]}


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        sys.exit(f"DeepScale builds on Linux x86_64, and this is {platform.system()} {platform.machine()}")
    torch = installed_torch()
    frontend = (CHECKOUT / "docker/cudnn-frontend.txt").read_text().split()
    return [*([] if torch else [torch_requirement()]), *(frontend if not torch or torch.cuda else [])]


def cuda_definitions(torch: Torch, toolchain: Path) -> dict[str, object]:
    nvidia = torch.folder.parent / "nvidia"
    runtime = next(nvidia.glob("*/lib/libcudart.so.*"), None)
    if runtime is None:
        sys.exit(f"{nvidia} lacks CUDA's runtime. Install PyTorch with pip, or set DEEPSCALE_DEVICE=cpu")
    knows_blackwell = tuple(map(int, torch.cuda.split("."))) >= (12, 8)
    return {
        "WHEEL_CUDA_RUNTIME": runtime,
        "WHEEL_CUDA_VERSION": torch.cuda,
        "CMAKE_CUDA_COMPILER": toolchain / "bin/nvcc",
        "CMAKE_CUDA_HOST_COMPILER": toolchain / "bin/g++",
        "CMAKE_CUDA_ARCHITECTURES": os.environ.get("CUDAARCHS")
        or ("80-real;90-real;100-real;120" if knows_blackwell else "80-real;90"),
        "CUDNN_FRONTEND_INCLUDE_DIR": importlib.metadata.distribution("nvidia-cudnn-frontend").locate_file(
            "include"
        ),
        "CUDNN_INCLUDE_DIR": nvidia / "cudnn/include",
        "NCCL_INCLUDE_DIR": nvidia / "nccl/include",
    }


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    torch = installed_torch() or sys.exit("Install PyTorch first, or build without --no-build-isolation")
    toolchain = Path(subprocess.check_output([HERE / "toolchain.sh", torch.cuda], text=True).strip())
    os.environ.update(CXX=str(toolchain / "bin/g++"), PATH=f"{toolchain / 'bin'}:{os.environ['PATH']}")
    for name in (
        "CPPFLAGS",
        "CXXFLAGS",
        "LDFLAGS",
        "CMAKE_ARGS",
    ):  # of an active conda environment's compiler
        os.environ.pop(name, None)
    definitions = {
        "CMAKE_PREFIX_PATH": toolchain,
        "Torch_DIR": HERE,
        "TORCH_INSTALL_PREFIX": torch.folder,
        "WHEEL_TORCH_VERSION": torch.version,
        "WHEEL_TOOLCHAIN": toolchain,
    } | (cuda_definitions(torch, toolchain) if torch.cuda else {})
    settings = {f"cmake.define.{name}": str(value) for name, value in definitions.items()}
    return str(
        scikit_build.build_wheel(wheel_directory, settings | (config_settings or {}), metadata_directory)
    )
