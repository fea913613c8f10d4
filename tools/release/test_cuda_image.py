"""The CUDA image has an older LibTorch than the tests, so its trainer is held to them too, on a CPU."""

import os
import shutil
import subprocess
import sys

from support.chart import CHECKOUT

TRAINING = ["reference", "layouts", "resume", "lora", "memory_copy", "results", "wrong_results"]
TRAINER = """#!/bin/sh
: >"$CUDA_IMAGE/has-run"
LD_LIBRARY_PATH=$CUDA_IMAGE/lib exec "$CUDA_IMAGE/bin/deepscale-trainer" "$@"
"""


def test_the_cuda_images_trainer_passes_the_tests_of_training(tmp_path):
    cache = os.environ["DEEPSCALE_CACHE"]
    toolchain, image, programs = f"{cache}/cuda-image", tmp_path / "image", tmp_path / "bin"
    building = os.environ | {
        "MAMBA_ROOT_PREFIX": f"{cache}/mamba",
        "PATH": f"{os.environ['PATH']}:{cache}/bin",
    }
    subprocess.run([CHECKOUT / "docker/create-environment.sh", toolchain, "cuda"], env=building, check=True)
    subprocess.run([CHECKOUT / "docker/compile.sh", toolchain, "trainer", image], env=building, check=True)
    shutil.rmtree(toolchain)  # as the image lacks it
    assert (image / "lib/libtorch_cuda.so").exists()

    # `deepscale run` takes the trainer beside it. The tests' own PyTorch must not see its libraries.
    shutil.copytree(CHECKOUT / "build/bin", programs, symlinks=True)
    (programs / "deepscale-trainer").write_text(TRAINER)
    testing = os.environ | {"CUDA_IMAGE": str(image), "PATH": f"{programs}:{os.environ['PATH']}"}
    files = [f"tests/runtime/test_{name}.py" for name in TRAINING]
    subprocess.run([sys.executable, "-m", "pytest", *files], cwd=CHECKOUT, env=testing, check=True)
    assert (image / "has-run").exists()
