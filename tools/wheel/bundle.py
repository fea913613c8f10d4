"""Usage: bundle.py TOOLCHAIN FOLDER CUDA_RUNTIME

Gives the programs and the module in FOLDER, which becomes the wheel, the toolchain's libraries that they
load. Those get names of their own, so that they are never taken for a library that the process has already.
CUDA_RUNTIME is the file in NVIDIA's wheel, or empty.
"""

import shutil
import subprocess
import sys
from pathlib import Path

# PyTorch's wheel brings the first, and a process must have only one of each.
SHARED = ("libgomp.", "libgcc_s.")
CXX_RUNTIME = "libstdc++.so.6"


def patchelf(file: Path, *flags: str) -> list[str]:
    return subprocess.check_output(["patchelf", *flags, file], text=True).split()


def is_dynamic(file: Path) -> bool:
    return subprocess.run(["patchelf", "--print-needed", file], capture_output=True).returncode == 0


def own_name(library: str) -> str:
    return library.replace(".so", "-deepscale.so", 1)


def main(toolchain: Path, folder: Path, cuda_runtime: Path) -> None:
    tools = folder / "deepscale_tools"
    (tools / "lib").mkdir(exist_ok=True)
    shutil.copy(toolchain / "ssl/cacert.pem", tools / "lib")  # for a system that has no certificates
    for link in filter(Path.is_symlink, list((tools / "bin").iterdir())):
        link.unlink()  # a wheel has none
    others = ["torch/lib", *([str(Path(*cuda_runtime.parts[-4:-1]))] if cuda_runtime.name else [])]
    waiting = [*filter(is_dynamic, (tools / "bin").iterdir()), *folder.glob("deepscale/*.so")]
    subprocess.check_call(["strip", *waiting])  # which would damage a file once it is patched
    for file in waiting:
        needed = patchelf(file, "--print-needed")
        for library in needed:
            if library.startswith((*SHARED, "libcudart.")) or not (toolchain / "lib" / library).exists():
                continue
            patchelf(file, "--replace-needed", library, own_name(library))
            if not (copy := tools / "lib" / own_name(library)).exists():
                shutil.copy(toolchain / "lib" / library, copy)
                subprocess.check_call(["strip", copy])
                patchelf(copy, "--set-soname", copy.name)
                waiting.append(copy)
        uses_torch = "libc10.so" in needed
        # PyTorch uses the system's C++ runtime, which may be too old for us. Coming first, it still serves
        # all that it has, so exceptions and streams are of one runtime. Ours adds only the newer symbols.
        if uses_torch:
            patchelf(file, "--add-needed", CXX_RUNTIME)
        top = "$ORIGIN" + "/.." * len(file.parent.relative_to(folder).parts)
        paths = [f"{top}/{path}" for path in ("deepscale_tools/lib", *(others if uses_torch else []))]
        patchelf(file, "--force-rpath", "--set-rpath", ":".join(paths))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
