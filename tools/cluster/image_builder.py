"""Builds images with buildah, confined like the cluster. images.py prepares /context and starts this.

`store` builds what is large and seldom changes, and unpacks it once for all nodes. `programs` builds the
last stage of each Dockerfile on top of that, into an archive that holds only the new layers. `whole` builds
each image from nothing into an archive of its own, for ./dev package.
"""

import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

from .confinement import require_confinement
from .containerd import BASE_IMAGE, BLOBS, Containerd
from .daemons import STATE
from .errors import ClusterError, run
from .identity import POD_USER, hand_over
from .paths import PACKAGE, Inside

_STORE = Containerd(Inside.IMAGES / "containerd", Path("/run/containerd.sock"))


def _buildah(*arguments: str | Path) -> None:
    storage = [f"--root={Inside.IMAGES}/buildah", "--runroot=/run/buildah", "--storage-driver=overlay"]
    run("buildah", *storage, *arguments)


def _build(dockerfile: Path, context: Path, tag: str, *options: str) -> None:
    common = ["--isolation=chroot", "--pull-never", "--timestamp=0", "--disable-compression"]
    _buildah("build", *common, f"--file={dockerfile}", f"--tag={tag}", *options, context)


def _build_component(component: Path, tag: str, *options: str) -> None:
    compiled = f"--build-context=compile={component}"
    # Debian 12's buildah overlooks an argument's default when it works out which stages it needs.
    arguments = [f"--build-arg=BASE={BASE_IMAGE}", "--build-arg=DEVICE=cpu"]
    _build(component / "Dockerfile", component, tag, *arguments, compiled, *options)


def _libraries_image(component: Path) -> str:
    return f"localhost/{component.name}-libraries:latest"


def _add_uncompressed_layers(image: str, blobs: Path) -> None:
    """buildah compresses every layer that it adds to an OCI layout, but accepts one that is there."""
    with tempfile.TemporaryDirectory(dir=Inside.IMAGES) as folder:
        _buildah("push", "--disable-compression", image, f"dir:{folder}")
        for blob in Path(folder).glob("[0-9a-f]" * 64):
            blob.rename(blobs / blob.name)


def _export(images: list[str], archive: Path, *, large: bool) -> None:
    """Writes an OCI archive of the images, without what the store has."""
    with tempfile.TemporaryDirectory(dir=Inside.IMAGES) as name:
        layout, blobs = Path(name), Path(name, "blobs/sha256")
        blobs.mkdir(parents=True)
        for blob in (_STORE.root / BLOBS).glob("*"):
            (blobs / blob.name).symlink_to(blob)
        for image in images:
            if large:
                _add_uncompressed_layers(image, blobs)
            _buildah("push", image, f"oci:{layout}:{image}")
        with tarfile.open(archive, "w") as tar:
            for path in sorted(layout.rglob("*")):
                if path.is_file() and not path.is_symlink():
                    tar.add(path, path.relative_to(layout))


def _build_store(components: list[Path]) -> None:
    _build(PACKAGE / "base.Dockerfile", Inside.BASE, BASE_IMAGE)
    for component in components:
        _build_component(component, _libraries_image(component), "--target=libraries")
    archive = Inside.IMAGES / "store.tar"
    _export([BASE_IMAGE, *map(_libraries_image, components)], archive, large=True)
    containerd = _STORE.start(Path("/tmp/containerd.log"))
    _STORE.import_images(archive)
    containerd.terminate()
    containerd.wait()
    archive.unlink()


def _image(component: Path, version: str) -> str:
    return f"localhost/deepscale-{component.name}:{version}"


def _build_programs(components: list[Path], version: str) -> None:
    images = [_image(component, version) for component in components]
    for component, image in zip(components, images, strict=True):
        libraries = f"--build-context=libraries=container-image://{_libraries_image(component)}"
        _build_component(component, image, libraries)
    unfinished = STATE.program_images.with_suffix(".partial")  # a node may be booting just now
    _export(images, unfinished, large=False)
    unfinished.rename(STATE.program_images)
    _buildah("rmi", *images)


def _build_whole(components: list[Path], version: str) -> None:
    os.environ["TMPDIR"] = str(Inside.IMAGES)  # the default is in memory
    _build(PACKAGE / "base.Dockerfile", Inside.BASE, BASE_IMAGE)
    for component in components:
        image = _image(component, version)
        archive = Inside.STATE / f"deepscale-{component.name}-{version}.oci.tar"
        _build_component(component, image)
        _buildah("push", image, f"oci-archive:{archive}:{image}")
        os.chown(archive, POD_USER, POD_USER)  # who is the caller, outside


def _main() -> None:
    Path("/etc/containers").mkdir()
    policy = {"default": [{"type": "insecureAcceptAnything"}]}  # no image comes from elsewhere
    Path("/etc/containers/policy.json").write_text(json.dumps(policy))
    components = sorted(Inside.CONTEXT.iterdir())
    try:
        match sys.argv[1:]:
            case ["store"]:
                _build_store(components)
            case ["programs", version]:
                _build_programs(components, version)
            case ["whole", version]:
                _build_whole(components, version)
    except ClusterError as error:
        sys.exit(str(error))
    finally:
        hand_over(Inside.IMAGES)


if __name__ == "__main__":
    require_confinement()
    _main()
