"""From what the user calls a model to where transformers finds it."""

import re
from dataclasses import dataclass
from pathlib import Path

ADAPTER_CONFIG = "adapter_config.json"
HUB_NAME = r"\w[\w.-]*(?:/\w[\w.-]*)?"


class InputError(Exception):
    """Its message names the cause and the remedy."""


@dataclass(frozen=True)
class Source:
    name: str  # a folder, or a repository on the hub
    revision: str | None = None
    is_on_hub: bool = False

    def __str__(self) -> str:
        return "hf://" * self.is_on_hub + self.name + (f"@{self.revision}" if self.revision else "")


def locate(model: str) -> Source:
    if named := re.fullmatch(rf"hf://({HUB_NAME})(?:@(.+))?", model):
        return Source(named[1], named[2], is_on_hub=True)
    if re.match(r"[^/]{2,}:/", model):
        raise InputError(f"{model} is a URL, and only a folder or hf://ORG/NAME[@REVISION] works here")
    folder = Path(model)
    if not model or not folder.is_dir():
        hint = f". For a model on the hub, write hf://{model}" if re.fullmatch(HUB_NAME, model) else ""
        raise InputError(f"{model or 'the model'} is no folder{'' if folder.exists() else hint}")
    for candidate in (folder, folder / "model", folder / "adapter"):
        if (candidate / "config.json").exists() or (candidate / ADAPTER_CONFIG).exists():
            return Source(str(candidate))
    if (folder / "manifest.json").exists() or any(folder.glob("checkpoints/step-*")):
        raise InputError(f"{model} has no exported model. Make one with: deepscale export {model} FOLDER")
    raise InputError(f"{model} has no config.json, {ADAPTER_CONFIG} or model/")


def base_of(adapter: Source, named: str | None, revision: str | None) -> Source:
    """PEFT writes a folder and a name on the hub alike."""
    try:
        if not named:
            raise InputError("it names none")
        if not Path(named).is_dir() and re.fullmatch(HUB_NAME, named):
            return Source(named, revision, is_on_hub=True)
        return locate(named)
    except InputError as error:
        raise InputError(f"{adapter}: cannot find the adapter's base model: {error}. Give --base") from None
