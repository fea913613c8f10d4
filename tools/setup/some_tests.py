"""Usage: some_tests.py WHICH...

Runs the C++ and the Python tests that the arguments name. Each is a folder, a file, pytest's FILE::CASE, or a
part of a case's name.
"""

import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CPP_CASE = re.compile(r"^TEST(?:_[FP])?\((\w+),\s+(\w+)\)", re.MULTILINE)
PYTHON_CASE = re.compile(r"^def (test_\w+)", re.MULTILINE)


@dataclass
class Selection:
    cpp: list[str] = field(default_factory=list)
    python: list[str] = field(default_factory=list)


def select(which: str, tests: Path) -> Selection:
    if "::" in which:
        return Selection(python=[which])
    place, part = (Path(which).resolve(), "") if Path(which).exists() else (tests, which)
    found = Selection()
    for file in sorted(place.rglob("*")) if place.is_dir() else [place]:
        if file.name.endswith("_test.cpp"):
            names = [name for name in map(".".join, CPP_CASE.findall(file.read_text())) if part in name]
            if file.parent != tests / "runtime":
                found.cpp += names
            elif names:  # most of these need several ranks
                found.python.append(str(tests / "runtime/test_library.py"))
        elif file.match("test_*.py"):
            cases = [f"{file}::{name}" for name in PYTHON_CASE.findall(file.read_text()) if part in name]
            found.python += cases if part else [str(file)]
    return found


def run_cpp(cases: list[str]) -> bool:
    chosen = "--gtest_filter=" + ":".join(f"{case}:*/{case}/*" for case in cases)
    passed = True
    for program in sorted((CHECKOUT / "build/tests/bin").glob("*_test")):
        if program.name != "library_test" and b"  " in subprocess.check_output(
            [program, chosen, "--gtest_list_tests"]
        ):
            passed &= subprocess.run([program, chosen, "--gtest_brief=1"]).returncode == 0
    return passed


def main() -> int:
    wanted = Selection()
    for which in sys.argv[1:]:
        found = select(which, CHECKOUT / "tests")
        if found == Selection():
            sys.exit(f"./dev test: {which} names no test. Give a folder, a file, or a part of a case's name")
        wanted.cpp += found.cpp
        wanted.python += found.python
    passed = not wanted.cpp or run_cpp(wanted.cpp)
    if wanted.python:
        passed &= subprocess.run(["pytest", *dict.fromkeys(wanted.python)]).returncode == 0
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
