"""libdeepscale as a user gets it: installed, found by CMake, and started by torchrun."""

import os
import shutil
import subprocess
import sys

import pytest
from cluster.paths import CHECKOUT

BUILD = CHECKOUT / "build"
LIBRARY_TEST = BUILD / "tests/bin/library_test"
ON_ONE_RANK = "Operations.*:Attention*:Exponential.*:GradientCollector.*:PagePool.*:Repeatable.*:Store.*"


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def on_ranks(count, *command):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    return run(*launcher, f"--nproc-per-node={count}", "--no-python", *command)


def figures(printed):
    return {
        name: value if name == "backend" else float(value)
        for name, value in (line.split(": ") for line in printed.splitlines())
    }


@pytest.fixture(scope="module")
def examples():
    # Under the checkout, where ccache sees the same paths each time.
    prefix, folder = BUILD / "installed", BUILD / "examples"
    shutil.rmtree(prefix, ignore_errors=True)
    run("cmake", "--install", BUILD, "--component=library", "--prefix", prefix)
    settings = [
        f"-DCMAKE_PREFIX_PATH={prefix};{os.environ['CONDA_PREFIX']}",
        "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
    ]
    run("cmake", "--fresh", "-GNinja", "-S", CHECKOUT / "examples/library", "-B", folder, *settings)
    run("cmake", "--build", folder, "--parallel", str(os.process_cpu_count()))
    return folder


def test_each_class_computes_what_plain_code_does():
    assert on_ranks(4, LIBRARY_TEST, f"--gtest_filter=-{ON_ONE_RANK}").count("[  PASSED  ] 12 tests") == 4


@pytest.mark.parametrize("vectors", ["", "avx2", "default"], ids=["widest", "avx2", "baseline"])
def test_fused_operations_compute_what_plain_ones_do(vectors):
    chosen = [f"ATEN_CPU_CAPABILITY={vectors}"] if vectors else []
    assert "[  PASSED  ] 19 tests" in run("env", *chosen, LIBRARY_TEST, f"--gtest_filter={ON_ONE_RANK}")


def test_a_module_of_ones_own_learns(examples):
    shown = figures(on_ranks(2, examples / "own_module"))
    assert shown.pop("accuracy") > 0.95
    assert shown == {
        "backend": "gloo",
        "effective batch size": 128,
        "accumulation steps": 2,
        "samples": 25600,
    }


def test_a_70b_model_is_sized_without_memory(examples):
    shown = figures(run("prlimit", "--data=2000000000", examples / "model_size"))
    assert shown["parameters"] == 70_553_706_496 and shown["GPUs"] == 2048
    assert shown["pipeline efficiency"] == pytest.approx(64 / 71, abs=1e-5)
    on_last_stage = (10 * 855_638_016 + 128_256 * 8192) / 8
    assert shown["GiB of model state on a GPU"] == pytest.approx(
        on_last_stage * (6 + 12 / 32) / 2**30, rel=1e-3
    )
    assert shown["memory savings"] == pytest.approx(0.994, abs=1e-3)


def test_blocks_of_ones_own_train_under_zero3_with_offload(examples):
    shown = figures(on_ranks(4, examples / "zero3_blocks"))
    assert shown["last loss"] < shown["first loss"] / 2
    assert shown["bytes of state on this rank"] == pytest.approx(shown["parameters"] * 16 / 4, rel=0.01)
    assert shown["bytes of that on the host"] == shown["bytes of state on this rank"]
    assert shown["bytes of activations recomputed"] > 0
    assert shown["most blocks gathered at once"] == 2
