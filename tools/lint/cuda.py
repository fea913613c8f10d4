"""Usage: cuda.py TOOLKIT CUDNN_FRONTEND [ARCHITECTURE...]

Compiles all that only a build with CUDA has, against the headers of the LibTorch for CPUs. It then reads the
kernels' machine code, and fails if one has no loads of 16 bytes, uses local memory, or uses an atomic.
"""

import os
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
RUNTIME = CHECKOUT / "trainer-image/runtime"
FOLDER = CHECKOUT / "build/cuda-sources"
ENVIRONMENT = Path(os.environ["CONDA_PREFIX"])
ONLY_WITH_CUDA = ["comm/nccl.cpp", "ops/cudnn_attention.cpp"]


def faults_of(instructions: Counter[str]) -> list[str]:
    def count(pattern: str) -> int:
        return sum(number for name, number in instructions.items() if re.match(pattern, name))

    found = {
        "has no loads of 16 bytes": not count(r"LDG\..*128"),
        "spills to local memory": count(r"(LDL|STL)\b"),
        "uses atomics": count(r"(ATOM[GS]?|REDG?)\b"),
    }
    return [fault for fault, holds in found.items() if holds]


def kernels_in(disassembly: str) -> dict[str, Counter[str]]:
    """Each kernel's instructions, by its name."""
    functions = re.findall(
        r"Function : .*?run_row<(.*?) ?>\(.*?\n(.*?)(?=Function :|\Z)", disassembly, re.DOTALL
    )
    return {
        name.replace("deepscale::kernels::", ""): Counter(re.findall(r"\*/\s+(?:@\S+ )?([A-Z][\w.]*)", code))
        for name, code in functions
    }


def compile_host_sources(flags: list[str]) -> list[str]:
    with_branches = [path for path in RUNTIME.rglob("*.cpp") if "DEEPSCALE_CUDA" in path.read_text()]
    names = sorted(ONLY_WITH_CUDA + [str(path.relative_to(RUNTIME)) for path in with_branches], reverse=True)
    source = FOLDER / "host.cpp"
    source.write_text("".join(f'#include "trainer-image/runtime/{name}"\n' for name in names))
    warnings = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Werror"]
    defines = ["-DDEEPSCALE_CUDA", "-DUSE_C10D_NCCL", "-DUSE_DISTRIBUTED"]
    command = ["ccache", os.environ["CXX"], *flags, *warnings, *defines, "-c", source.name]
    return (
        [] if subprocess.run(command, cwd=FOLDER).returncode == 0 else ["the host's sources do not compile"]
    )


def compile_kernels(flags: list[str], architecture: str) -> list[str]:
    output = f"sm_{architecture}.o"
    command = ["ccache", "nvcc", "-ccbin", os.environ["CXX"], *flags, f"-arch=sm_{architecture}"]
    command += [
        "--expt-relaxed-constexpr",
        "--Werror=all-warnings",
        "-c",
        str(RUNTIME / "ops/kernels/gpu.cu"),
    ]
    if subprocess.run([*command, "-o", output], cwd=FOLDER).returncode:
        return [f"the kernels do not compile for sm_{architecture}"]
    disassembly = subprocess.check_output(["cuobjdump", "-sass", output], cwd=FOLDER)
    kernels = kernels_in(subprocess.check_output(["c++filt"], input=disassembly).decode())
    print(f"CUDA: read the machine code of {len(kernels)} kernels for sm_{architecture}", flush=True)
    faults = [f"{name} {fault}" for name, code in kernels.items() for fault in faults_of(code)]
    return [f"sm_{architecture}: {fault}" for fault in (faults if kernels else ["no kernel was found"])]


def main() -> int:
    toolkit, frontend, *architectures = sys.argv[1:]
    os.environ["PATH"] = f"{toolkit}/bin:{toolkit}/nvvm/bin:{os.environ['PATH']}"
    FOLDER.mkdir(parents=True, exist_ok=True)
    others = [f"{toolkit}/targets/x86_64-linux/include", f"{toolkit}/include", frontend]
    others += [f"{ENVIRONMENT}/include", f"{ENVIRONMENT}/include/torch/csrc/api/include"]
    flags = ["-std=c++20", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]
    flags += [f"-I{CHECKOUT}"]
    flags += [word for folder in others for word in ("-isystem", folder)]
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        jobs = [pool.submit(compile_host_sources, flags)]
        jobs += [pool.submit(compile_kernels, flags, each) for each in architectures or ["90"]]
        faults = [fault for job in jobs for fault in job.result()]
    for fault in faults:
        print(f"CUDA: {fault}", file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
