"""Installs build/dist/ and a clone outside the checkout. Slow, so apart: ./dev exec pytest tools/release"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import tomllib
from cluster import Cluster, chart, wait_until
from support.chart import CHECKOUT, render

EXAMPLE = CHECKOUT / "examples/tiny-llama.yaml"
SHORT = ["--set=spec.nodes=1", "--set=spec.train.steps=30"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def package(pattern):
    found = list((CHECKOUT / "build/dist").glob(pattern))
    assert len(found) == 1, "run ./dev package first"
    return found[0]


def python_without_conda():
    """Of the wheel's version, if the machine has one. conda's would lend a process its newer C++ runtime."""
    name = "python{}.{}".format(*sys.version_info)
    others = [*Path.home().glob(f".pyenv/versions/*/bin/{name}"), *Path("/usr/bin").glob(name)]
    return others[0] if others else sys.executable


def assert_needs_only_glibc(program, prefix):
    loaded = [line.split(" => ")[1] for line in run("ldd", program, env={}).splitlines() if " => " in line]
    foreign = {Path(path).name.partition(".so")[0] for path in loaded if not path.startswith(str(prefix))}
    assert loaded and foreign <= {"libc", "libdl", "libm", "libpthread", "librt", "libutil"}


def assert_trained_in(folder):
    lines = (folder / "runs/tiny-llama/metrics.jsonl").read_text().splitlines()
    losses = [json.loads(line)["loss"] for line in lines]
    assert len(losses) == 30 and losses[-1] < losses[0] - 1


@pytest.fixture
def bare_cluster(tmp_path):
    """One with neither DeepScale's images nor its chart."""
    cluster = Cluster(tmp_path / "cluster")
    cluster.up(nodes=1, programs=None)
    yield cluster
    cluster.down()


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive") / "moved là"
    with tarfile.open(package("*-linux-*.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    prefix, cache = tmp_path_factory.mktemp("conda") / "environment", os.environ["DEEPSCALE_CACHE"]
    file = package("*.tar.bz2")
    with tarfile.open(file) as archive:
        depends = json.load(archive.extractfile("info/index.json"))["depends"]
    micromamba = shutil.which("micromamba") or f"{cache}/bin/micromamba"
    flags = ["--yes", f"--prefix={prefix}", "--override-channels", "--channel=conda-forge"]
    run(micromamba, "create", *flags, f"--root-prefix={cache}/mamba", *depends)
    # With a cache of its own, which cannot hold an earlier package of this name.
    run(micromamba, "install", *flags, file, env=os.environ | {"CONDA_PKGS_DIRS": f"{prefix}-cache"})
    return prefix


def test_the_archives_programs_run_from_anywhere_with_nothing_installed(tools):
    version = tools.name.split("-")[1]
    for program in set((tools / "bin").iterdir()) - {
        tools / "bin/deepscale-tokenize",
        tools / "bin/deepscale-generate",
    }:
        assert run(program, "--version", env={}) == f"{version}\n"
    for name in ("deepscale", "topoviz", "ckpt-summarize"):
        assert_needs_only_glibc(tools / "bin" / name, tools)


def test_the_archive_and_the_conda_package_train_a_job(tools, environment, tmp_path):
    assert_needs_only_glibc(environment / "bin/deepscale-trainer", environment)
    shutil.copy(CHECKOUT / "README.md", tmp_path)
    run(tools / "bin/deepscale", "run", EXAMPLE, *SHORT, cwd=tmp_path, env={"PATH": f"{environment}/bin"})
    assert_trained_in(tmp_path)


def test_a_cmake_project_finds_the_conda_packages_library(environment, tmp_path):
    for file in (environment / "lib/cmake/DeepScale").iterdir():
        assert os.environ["CONDA_PREFIX"] not in file.read_text() and str(CHECKOUT) not in file.read_text()
    source = shutil.copytree(CHECKOUT / "examples/library", tmp_path / "source")
    run("cmake", "-GNinja", "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={environment}")
    run("cmake", "--build", tmp_path, "--target=model_size")
    assert "parameters: 70553706496" in run(tmp_path / "model_size")


def test_the_chart_is_that_of_the_checkout():
    assert render(chart=package("*.tgz")) == render()


def test_the_images_the_chart_and_the_archive_train_a_job_on_a_cluster(bare_cluster, tools):
    for image in ("operator", "trainer"):
        bare_cluster.import_images(package(f"deepscale-{image}-*.oci.tar"))
    run(*bare_cluster.command(*chart.install_command(package("*.tgz"))))
    deepscale = bare_cluster.command(str(tools / "bin/deepscale"))
    run(*deepscale, "cp", CHECKOUT / "README.md", "shared:")
    variables = [{"name": "WANDB_MODE", "value": "offline"}, {"name": "WANDB_API_KEY", "value": "0" * 40}]
    run(
        *deepscale,
        "submit",
        EXAMPLE,
        *SHORT,
        f"--set=spec.template.spec.containers[0].env={json.dumps(variables)}",
        "--follow",
        timeout=600,
    )
    assert_trained_in(bare_cluster.storage)
    wait_until(lambda: any(bare_cluster.storage.rglob("*.wandb")), "the image's wandb to write a run")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_the_package_and_the_tools(source, tmp_path):
    """From git it is of what is committed, for CPUs only, and pip first fetches PyTorch to build against."""
    bare = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("CONDA", "CXX", "DEEPSCALE", "PYTHON"))
    }
    installer = Path(shutil.which("micromamba") or "/none").parent
    options = {
        "cwd": tmp_path,
        "env": bare | {"PATH": f"{tmp_path}/venv/bin:/usr/bin:/bin:{installer}", "DEEPSCALE_DEVICE": "cpu"},
    }
    run(python_without_conda(), "-m", "venv", tmp_path / "venv")
    wanted = package("*.whl") if source == "wheel" else f"git+{CHECKOUT.as_uri()}"
    run("pip", "install", wanted, "transformers==5.9.0", "peft==0.22.0", **options)

    shutil.copytree(CHECKOUT / "examples/python", tmp_path, dirs_exist_ok=True)
    assert "parameters: 70553706496" in run("python", "plan_70b.py", **options)
    torchrun = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    assert "loss on new digits: 0." in run(*torchrun, "encoder.py", **options)
    assert "the adapter is in" in run(*torchrun, "peft_olmo.py", **options)
    run("deepscale", "run", "encoder.yaml", "--input=steps=20", **options)
    shutil.copy(CHECKOUT / "README.md", tmp_path)
    run("deepscale", "run", EXAMPLE, *SHORT, **options)
    assert_trained_in(tmp_path)
    version = run("deepscale", "--version")
    for name in tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["scripts"]:
        assert run(name, "--version", **options) == version


def test_a_clone_builds_and_trains_a_job(tmp_path):
    """Of what is committed. It shares the cache, so it takes long only if that is cold."""
    clone = tmp_path / "clone"
    run("git", "clone", CHECKOUT.as_uri(), clone)
    path = [each for each in os.environ["PATH"].split(":") if not each.startswith(str(CHECKOUT))]
    options = {"cwd": clone, "env": os.environ | {"PATH": ":".join(path)}}
    run("./dev", "build", "--target=programs", **options)
    run("./dev", "exec", "deepscale", "run", "examples/tiny-llama.yaml", *SHORT, **options)
    assert_trained_in(clone)
    assert render(chart=clone / "helm/deepscale").keys() == render().keys()
