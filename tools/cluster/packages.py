"""Unpacks the container tools from the system's Debian packages into the cache, without installing them."""

import hashlib
import shutil
import sys
import tempfile
from pathlib import Path

from .errors import ClusterError, run
from .paths import folder_from_dev

_TOOLS = ["buildah", "containerd", "containernetworking-plugins", "iproute2", "runc"]
_BASE_IMAGE = ["busybox-static", "libc6"]


def require_apt() -> None:
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise ClusterError(
            f"the local cluster takes {', '.join(_TOOLS + _BASE_IMAGE)} from Debian's packages, and this "
            "system has no apt-get. Use a Debian machine or VM"
        )


def _download(scratch: Path) -> None:
    """Fills scratch/tools and scratch/base with .deb files. apt's lists and locks are private to this."""
    for folder in ("lists/partial", "tools/partial", "base", "cache"):
        (scratch / folder).mkdir(parents=True)
    apt = ["apt-get", "--quiet", "--yes"]
    for option in (
        f"Dir::State::Lists={scratch}/lists",
        f"Dir::Cache={scratch}/cache",
        f"Dir::Cache::Archives={scratch}/tools",
        f"Dir::State::Extended_States={scratch}/extended_states",
        "Debug::NoLocking=true",
    ):
        apt += ["-o", option]
    try:
        run(*apt, "update")
    except ClusterError as error:  # one broken source is no reason to give up on the others
        print(error, file=sys.stderr)
    # `install` also brings the libraries that this system lacks.
    run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *_TOOLS)
    run(*apt, "download", *_BASE_IMAGE, cwd=scratch / "base")


def _complete_base(base: Path) -> None:
    for name in ("bin", "lib", "lib64"):
        if not (base / name).exists():
            (base / name).symlink_to(f"usr/{name}")
    for name in ("usr/share", "usr/lib/x86_64-linux-gnu/gconv"):
        shutil.rmtree(base / name, ignore_errors=True)
    for applet in set(run(base / "bin/busybox", "--list").split()) - {"busybox"}:
        (base / "bin" / applet).symlink_to("busybox")
    (base / "tmp").mkdir()
    (base / "tmp").chmod(0o1777)


def unpacked() -> Path:
    """Returns a folder with `tools`, the programs, and `base`, the root of the base image."""
    recipe = Path(__file__).read_bytes() + Path("/etc/os-release").read_bytes()
    folder = folder_from_dev("DEEPSCALE_CACHE") / f"packages-{hashlib.sha256(recipe).hexdigest()[:12]}"
    if folder.exists():
        return folder
    require_apt()
    print(f"Unpacking {', '.join(_TOOLS)} into {folder} (once)", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        scratch, result = Path(name), Path(name, "result")
        _download(scratch)
        result.mkdir()
        for part in ("tools", "base"):
            for package in sorted((scratch / part).glob("*.deb")):
                run("dpkg-deb", "--extract", package, result / part)
        _complete_base(result / "base")
        if not folder.exists():  # another cluster may have been faster
            result.rename(folder)
    return folder
