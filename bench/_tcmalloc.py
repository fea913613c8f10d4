"""The allocator that PyTorch advises on CPUs, unpacked from the system's Debian package into the cache."""

import tempfile
from pathlib import Path

from cluster.errors import run
from cluster.packages import require_apt
from cluster.paths import folder_from_dev


def library() -> Path:
    """For LD_PRELOAD. The first call needs the network."""
    cached = folder_from_dev("DEEPSCALE_CACHE") / "libtcmalloc_minimal.so.4"
    if cached.exists():
        return cached
    require_apt()
    with tempfile.TemporaryDirectory(dir=cached.parent) as name:
        scratch = Path(name)
        (scratch / "partial").mkdir()
        apt = ["apt-get", f"-oDir::State::Lists={name}", f"-oDir::Cache={name}", "-oDebug::NoLocking=true"]
        run(*apt, "update")
        run(*apt, "download", "?name(^libtcmalloc-minimal4)", cwd=scratch)
        run("dpkg-deb", "--extract", next(scratch.glob("*.deb")), scratch)
        next(scratch.rglob(cached.name)).resolve().rename(cached)
    return cached
