"""Packs what is in build/ into build/dist/. `./dev package` builds first, and supplies patchelf."""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Literal

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = CHECKOUT / "build"
DIST = BUILD / "dist"


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def found_in(file: str, pattern: str) -> str:
    match = re.search(pattern, (CHECKOUT / file).read_text(), re.MULTILINE)
    assert match, f"{file} lacks {pattern}"
    return match[1]


def install(prefix: Path, *components: str) -> None:
    """The programs then look for their libraries in PREFIX/lib, wherever PREFIX is moved."""
    for component in components:
        run("cmake", "--install", BUILD, "--component", component, "--prefix", prefix, "--strip")
    for program in (prefix / "bin").iterdir():
        if not program.is_symlink() and subprocess.run(["ldd", program], capture_output=True).returncode == 0:
            run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", program)


def pack(folder: Path, name: str, mode: Literal["w:gz", "w:bz2"]) -> None:
    def ownerless(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(DIST / name, mode) as archive:
        for entry in sorted(folder.iterdir()):
            archive.add(entry, entry.name, filter=ownerless)


def make_archive(folder: Path, version: str) -> None:
    prefix = folder / f"deepscale-{version}-linux-{platform.machine()}"
    (prefix / "bin").mkdir(parents=True)
    for name in ("deepscale-agent", "deepscale-bucket"):  # `deepscale run` starts them
        run("strip", "-o", prefix / "bin" / name, BUILD / "bin" / name)
    install(prefix, "cli")
    shutil.copy(CHECKOUT / "LICENSE", prefix)
    run(CHECKOUT / "docker/collect-libraries.sh", os.environ["CONDA_PREFIX"], prefix)
    pack(folder, f"{prefix.name}.tar.gz", "w:gz")


def make_conda_package(prefix: Path, version: str) -> None:
    def pinned(name: str) -> str:
        return found_in("environment.yml", rf"^  - ({name}=\S+)").replace("=", " ")

    def described(file: Path) -> dict[str, str | int]:
        content = file.read_bytes()
        return {
            "_path": str(file.relative_to(prefix)),
            "path_type": "hardlink",
            "sha256": hashlib.sha256(content).hexdigest(),
            "size_in_bytes": len(content),
        }

    install(prefix, "trainer", "library")
    paths = [described(file) for file in sorted(prefix.rglob("*")) if file.is_file()]
    compiler = found_in("environment.yml", r"^  - gxx=(\d+)")
    index = {
        "name": "deepscale",
        "version": version,
        "build": "cpu_0",
        "build_number": 0,
        "subdir": "linux-64",
        "license": "MIT",
        "depends": [*map(pinned, ("aws-sdk-cpp", "libtorch", "nlohmann_json")), f"libstdcxx >={compiler}"],
    }
    (prefix / "info/licenses").mkdir(parents=True)
    shutil.copy(CHECKOUT / "LICENSE", prefix / "info/licenses")
    (prefix / "info/index.json").write_text(json.dumps(index))
    (prefix / "info/paths.json").write_text(json.dumps({"paths": paths, "paths_version": 1}))
    pack(prefix, f"deepscale-{version}-{index['build']}.tar.bz2", "w:bz2")


def make_wheel() -> None:
    """Against PyTorch's own wheel, which an environment in the cache keeps."""
    version = found_in("environment.yml", r"^  - pytorch=([\d.]+)")
    environment = Path(os.environ["DEEPSCALE_CACHE"]) / f"torch-{version}"
    pip: list[str | Path] = [environment / "bin/python", "-m", "pip", "--disable-pip-version-check"]
    run(sys.executable, "-m", "venv", environment)
    run(*pip, "install", f"torch=={version}")
    run(
        *pip,
        "wheel",
        "--no-deps",
        f"--wheel-dir={DIST}",
        f"--config-settings=build-dir={BUILD}/wheel",
        CHECKOUT,
    )


def make_images() -> None:
    """With the local cluster's builder, which needs neither Docker nor a registry."""
    cluster: list[str | Path] = [CHECKOUT / "dev", "cluster"]
    if subprocess.run([*cluster, "check"]).returncode != 0:
        print("So the images are left out. Build them with Docker: see docs/install.md", file=sys.stderr)
    elif subprocess.run([*cluster, "export", DIST]).returncode != 0:
        sys.exit(1)  # it has said why


def main() -> None:
    version = found_in("CMakeLists.txt", r"^project\(DeepScale VERSION (\S+)")
    shutil.rmtree(DIST, ignore_errors=True)
    DIST.mkdir()
    for make in (make_archive, make_conda_package):
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            make(Path(folder), version)
    run("helm", "package", CHECKOUT / "helm/deepscale", "--destination", DIST)
    make_wheel()
    make_images()
    print(*sorted(DIST.iterdir()), sep="\n")


if __name__ == "__main__":
    main()
