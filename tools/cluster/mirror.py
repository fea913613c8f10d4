"""Puts a model on the cluster's hub, from the host."""

from pathlib import Path

from deepscale_tokenize import hub as real_hub
from deepscale_tokenize.problems import InputError

from . import hub
from .errors import ClusterError


def mirror(root: Path, model: str, folder: Path | None) -> str:
    """From the real hub, or else from that folder. Returns the commit."""
    try:
        name = real_hub.Name.parse(model)
        revision, home = name.revision or "main", root / name.repository
        if folder:
            if not (folder / "config.json").exists():
                raise ClusterError(f"{folder} has no config.json. Name a folder that save_pretrained wrote")
            return hub.add_folder(root, name.repository, folder, revision)
        # As a run does, it keeps to the revision that it has, and so needs no network a second time.
        if revision not in hub.refs_of(home):
            hub.set_ref(home, revision, real_hub.download(name, root, "mirror").name)
        return hub.refs_of(home)[revision]
    except InputError as error:
        raise ClusterError(str(error)) from None
