"""Runs clang-tidy on every C++ file of the build, and remembers which passed.

A file is checked again only if it, a header of ours that it includes, its flags, the checks or the
environment have changed. The record is in the user's cache, so it serves every checkout.
Arguments narrow the check to batches with one of them in their path, such as a target's name.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = CHECKOUT / "build"
ENVIRONMENT = Path(os.environ["CONDA_PREFIX"])
PASSED = Path(os.environ["DEEPSCALE_CACHE"]) / "tidy"
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


def clang_flags(command: str) -> list[str]:
    """GCC's flags, without the files and without its precompiled header, which clang cannot read."""
    words = iter(shlex.split(command)[1:])
    flags = [f"-isystem{ENVIRONMENT}/include", f"--gcc-toolchain={ENVIRONMENT}"]
    for word in words:
        if word in ("-o", "-c", "-include"):
            next(words)
        elif word not in ("-Winvalid-pch", "-fopenmp", "-Werror"):
            flags.append(word)
    return flags


def with_own_headers(source: Path, flags: list[str]) -> list[Path]:
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    files = [source]
    for file in files:
        for name in INCLUDE.findall(file.read_text()):
            found = next(
                (path for folder in [file.parent, *folders] if (path := folder / name).exists()), None
            )
            if found and found.resolve() not in files:
                files.append(found.resolve())
    return files


def check(source: Path, flags: list[str]) -> bool:
    inputs = [path.read_text() for path in [CHECKOUT / ".clang-tidy", *with_own_headers(source, flags)]]
    key = json.dumps([flags, inputs]).replace(str(CHECKOUT), "")
    record = PASSED / hashlib.sha256(key.encode()).hexdigest()
    if record.exists():
        return True
    done = subprocess.run(["clang-tidy", "--quiet", source, "--", *flags], capture_output=True, text=True)
    if done.returncode == 0:
        record.touch()
    else:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def is_ours(source: Path) -> bool:
    """Whether it is a source or a batch of them, and not the empty file behind a precompiled header."""
    return not source.is_relative_to(BUILD) or (
        source.parent.name == "Unity" and "_headers" not in str(source)
    )


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    wanted = sys.argv[1:] or [""]
    ours = [e for e in entries if is_ours(Path(e["file"])) and any(part in e["file"] for part in wanted)]
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        results = list(
            pool.map(lambda entry: check(Path(entry["file"]), clang_flags(entry["command"])), ours)
        )
    print(f"clang-tidy: {sum(results)} of {len(results)} batches are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
