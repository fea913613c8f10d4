"""Compiles each C++ source by itself, without its batch or a precompiled header, and keeps no object.

Arguments narrow the check to files with one of them in their path.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"


def commands() -> Iterator[list[str]]:
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        is_batch = source.parent.name == "Unity"
        files = re.findall(r'#include "(.+)"', source.read_text()) if is_batch else [str(source)]
        flags = shlex.split(re.sub(r" -(o|c|include) \S+", "", entry["command"]))
        yield from ([*flags, "-fsyntax-only", file] for file in files if not Path(file).is_relative_to(BUILD))


def main() -> int:
    wanted = [each for each in commands() if any(part in each[-1] for part in sys.argv[1:] or [""])]
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        codes = list(pool.map(subprocess.call, wanted))
    print(f"{codes.count(0)} of {len(codes)} sources compile alone")
    return int(any(codes))


if __name__ == "__main__":
    sys.exit(main())
