"""What CONTRIBUTING.md promises of the build and of `./dev test WHICH`."""

import subprocess

import pytest
from cluster.paths import CHECKOUT
from setup.some_tests import Selection, select


@pytest.mark.parametrize(
    ("includes", "complaint"),
    [
        ({"lib/a/x.h": "lib/b/x.h", "lib/b/x.h": "lib/c/x.h", "lib/c/x.h": "lib/c/x.h"}, None),
        (
            {"lib/a/x.h": "lib/b/x.h", "lib/b/x.h": "lib/c/x.h", "lib/c/x.h": "lib/a/x.h"},
            "include each other",
        ),
        ({"lib/a/x.h": "lib/a/in/x.h", "lib/a/in/x.h": "lib/a/x.h"}, "include each other"),
        ({"lib/a/in/x.h": "cli/x.h", "cli/x.h": "lib/b/x.h", "lib/b/x.h": "lib/b/x.h"}, "include each other"),
        ({"lib/a/x.h": "a/x.h"}, "from the top of the repository"),
    ],
)
def test_the_build_refuses_cycles_between_folders_and_other_spellings(tmp_path, includes, complaint):
    for name, header in includes.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f'#include "{header}"\n')
    command = ["cmake", f"-DROOT={tmp_path}", "-P", CHECKOUT / "cmake/CheckIncludes.cmake"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert bool(done.returncode) == bool(complaint) and (complaint or "") in " ".join(done.stderr.split())


def test_the_image_is_compiled_for_the_cards_that_the_manual_names_or_those_of_a_build_argument(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cmake").write_text('#!/bin/sh\necho "$TORCH_CUDA_ARCH_LIST"\nexit 1\n')
    (tmp_path / "bin/cmake").chmod(0o755)

    def cards(argument):
        command = ["env", f"TORCH_CUDA_ARCH_LIST={argument}", CHECKOUT / "docker/compile.sh"]
        return subprocess.run(
            [*command, tmp_path, "trainer", tmp_path], capture_output=True, text=True
        ).stdout

    assert f"`{cards('').strip()}`" in (CHECKOUT / "docs/gpus.md").read_text() and "10.0" in cards("")
    assert cards("8.9") == "8.9\n"
    assert "ARG TORCH_CUDA_ARCH_LIST" in (CHECKOUT / "docker/trainer.Dockerfile").read_text()


def test_tests_are_chosen_by_folder_file_or_name(tmp_path):
    (tmp_path / "a").mkdir()
    cpp, python = tmp_path / "a/one_test.cpp", tmp_path / "test_two.py"
    cpp.write_text("TEST(Sum, Adds) {}\nTEST_F(Sum,\n  Carries) {}\n")
    python.write_text("def test_adds(): ...\ndef test_Carries(): ...\n")
    assert select(str(tmp_path / "a"), tmp_path) == Selection(["Sum.Adds", "Sum.Carries"], [])
    assert select(str(python), tmp_path) == Selection([], [str(python)])
    assert select("Carries", tmp_path) == Selection(["Sum.Carries"], [f"{python}::test_Carries"])
    assert select("Divides", tmp_path) == Selection()
