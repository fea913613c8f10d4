"""Loads a model, an adapter and a tokenizer, and says in one sentence why that fails."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import errors, hf_hub_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from .source import ADAPTER_CONFIG, InputError, Source, base_of
from .text import ByteText, Text, TokenText

TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "tokenizer.model", "vocab.json")
HUB_FAULTS = {  # the narrower first
    errors.GatedRepoError: "is gated. Ask for access on its page, and set HF_TOKEN",
    errors.RepositoryNotFoundError: "is not on the hub, or is private. Check the name and HF_TOKEN",
    errors.RevisionNotFoundError: "has no such revision",
    errors.LocalEntryNotFoundError: "cannot be downloaded. Check the name, the network and HF_ENDPOINT",
}


@contextlib.contextmanager
def reading(source: Source) -> Iterator[None]:
    try:
        yield
    except (ImportError, InputError):
        raise
    except Exception as error:  # transformers raises many kinds
        for kind, sentence in HUB_FAULTS.items():
            if isinstance(error, kind) or isinstance(error.__cause__, kind):
                raise InputError(f"{source} {sentence}") from None
        cause = " ".join(str(error).strip().split("\n\n")[0].split())
        raise InputError(f"cannot load {source}: {cause[:400] or type(error).__name__}") from None


def file_of(source: Source, name: str) -> Path | None:
    if not source.is_on_hub:
        return Path(source.name, name) if Path(source.name, name).exists() else None
    try:
        return Path(hf_hub_download(source.name, name, revision=source.revision))
    except errors.EntryNotFoundError:
        if name == "config.json":  # offline, any other may just be absent from the cache
            raise
        return None


def has_tokenizer(source: Source) -> bool:
    return any(file_of(source, name) for name in TOKENIZER_FILES)


def load_tokenizer(source: Source) -> TokenText:
    named = AutoTokenizer.from_pretrained(source.name, revision=source.revision, trust_remote_code=False)
    return TokenText(named, file_of(source, "tokenizer.json"))


def load_whole(source: Source, device: str | None, dtype: str) -> Any:
    file_of(source, "config.json")
    model, report = AutoModelForCausalLM.from_pretrained(
        source.name, revision=source.revision, dtype=dtype, trust_remote_code=False, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):  # transformers would make them up
        raise InputError(f"{source} has no weights for {missing[0]}, so it is no whole language model")
    return model.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))


def text_of(source: Source, config: Any) -> Text:
    if has_tokenizer(source):
        return load_tokenizer(source)
    if getattr(config, "deepscale_byte_tokens", False) or config.get_text_config().vocab_size == 256:
        return ByteText()
    raise InputError(f"{source} has no tokenizer. Put its tokenizer.json into that folder")


def load(source: Source, base: Source | None, device: str | None, dtype: str) -> tuple[Any, Text]:
    with reading(source):
        adapter_file = file_of(source, ADAPTER_CONFIG)
        if adapter_file is None:
            if base:
                raise InputError(f"--base is for an adapter, and {source} has no {ADAPTER_CONFIG}")
            model = load_whole(source, device, dtype)
            return model, text_of(source, model.config)
        from peft import PeftModel  # only an adapter needs it

        adapter = json.loads(adapter_file.read_text())
        own_text = load_tokenizer(source) if has_tokenizer(source) else None
    named = base or base_of(source, adapter.get("base_model_name_or_path"), adapter.get("revision"))
    try:
        with reading(named):
            model = load_whole(named, device, dtype)
            text = own_text or text_of(named, model.config)
    except InputError as error:
        raise InputError(f"the adapter's base model: {error}. --base names another") from None
    with reading(source):
        if own_text and own_text.size > model.get_input_embeddings().num_embeddings:
            model.resize_token_embeddings(own_text.size)  # as AutoPeftModel does
        return PeftModel.from_pretrained(model, source.name, revision=source.revision), text
