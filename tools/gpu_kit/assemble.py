"""Usage: python -m gpu_kit.assemble KIT WHEELS

Writes the kit from the checkout, its environment, and the unpacked wheels of requirements.txt.
"""

import os
import re
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
OURS = ["LICENSE", "cmake", "lib", "trainer-image/runtime", "tools/gpu_kit"]
FROM_ENVIRONMENT = [
    "include/miniz",
    "include/nlohmann",
    "include/utf8",
    "include/utf8.h",
    "include/xxhash.h",
    "lib/cmake/miniz",
    "lib/libminiz.so.3",
    "lib/libminiz.so.3.1.1",
    "share/cmake/nlohmann_json",
]


def copy(source: Path, target: Path) -> None:
    """The files keep their times, so that an earlier build compiles only what has changed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    else:
        shutil.copy2(source, target)


def assemble(kit: Path, wheels: Path) -> None:
    """It leaves what an earlier run of that kit has built."""
    for old in kit.glob("*"):
        if not old.name.startswith("build"):
            shutil.rmtree(old) if old.is_dir() else old.unlink()
    for name in OURS:
        copy(CHECKOUT / name, kit / name)
    copy(HERE / "run", kit / "run")
    (version,) = re.findall(r"project\(DeepScale VERSION (\S+)", (CHECKOUT / "CMakeLists.txt").read_text())
    (kit / "CMakeLists.txt").write_text((HERE / "top_level.cmake").read_text().replace("@VERSION@", version))
    for name in FROM_ENVIRONMENT:
        copy(Path(os.environ["CONDA_PREFIX"], name), kit / "third-party" / name)
    copy(wheels / "include", kit / "third-party/include")
    for package in [wheels / "liger_kernel", *wheels.glob("*.dist-info")]:  # with the licences
        copy(package, kit / "third-party/python" / package.name)


if __name__ == "__main__":
    assemble(*map(Path, sys.argv[1:]))
