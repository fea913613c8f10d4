"""Writes NAME.npy, NAME.mask.npy and NAME.packing.json, which docs/tokenize.md describes."""

import array
import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy

from .problems import InputError
from .vocabulary import Vocabulary

VERSION = 2
SAMPLED_TOKENS = 256
PLAIN_CLASS = "PreTrainedTokenizerFast"  # which follows tokenizer.json


def paths_of(output: Path) -> list[Path]:
    return [output, output.with_suffix(".mask.npy"), output.with_suffix(".packing.json")]


@contextlib.contextmanager
def replacing(paths: list[Path]) -> Iterator[list[BinaryIO]]:
    """Files that take these names only when all of them are whole on the disk."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path}: is a folder. Choose another --output")
    drafts = [path.with_name(f".{path.name}.{os.getpid()}") for path in paths]
    try:
        with contextlib.ExitStack() as stack:
            files: list[BinaryIO] = [stack.enter_context(draft.open("wb")) for draft in drafts]
            yield files
            for file in files:
                file.flush()
                os.fsync(file.fileno())
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)
    finally:
        for draft in drafts:
            with contextlib.suppress(OSError):
                draft.unlink()


def spread(values: list[int], most: int) -> list[int]:
    if len(values) <= most:
        return values
    return [values[index * (len(values) - 1) // (most - 1)] for index in range(most)]


class _Array:
    """A one-dimensional .npy that grows. Its header has the same size whatever the length."""

    def __init__(self, file: BinaryIO, dtype: str) -> None:
        self._file, self._dtype = file, dtype
        self.size = 0
        self.hash = hashlib.sha256()
        self._write_header()

    def extend(self, values: Any) -> None:
        data = numpy.asarray(values, self._dtype).tobytes()
        self._file.write(data)
        self.hash.update(data)
        self.size += len(values)

    def finish(self, *following: Any) -> None:
        for values in following:
            numpy.save(self._file, values)
        self._file.seek(0)
        self._write_header()

    def _write_header(self) -> None:
        header = {"descr": self._dtype, "fortran_order": False, "shape": (self.size,)}
        numpy.lib.format.write_array_header_1_0(self._file, header)


class Output:
    def __init__(self, files: list[BinaryIO], vocabulary: Vocabulary) -> None:
        tokens, mask, self._note = files
        self._tokens = _Array(tokens, "<u2" if vocabulary.size <= 1 << 16 else "<u4")
        self._mask = _Array(mask, "|u1")
        self._vocabulary = vocabulary
        self._starts = array.array("Q")
        self._used: set[int] = set()
        self.targets = 0

    @property
    def size(self) -> int:
        return self._tokens.size

    def start_record(self) -> None:
        self._starts.append(self.size)

    def write(self, ids: list[int], is_target: list[bool]) -> None:
        self._tokens.extend(ids)
        self._mask.extend(is_target)
        self._used.update(ids)
        self.targets += sum(is_target)

    def finish(
        self, length: int, end_tokens: set[int], chat_template: str | None, needs_plain_class: bool
    ) -> None:
        vocabulary = self._vocabulary
        starts = numpy.asarray(self._starts, "<u8")
        added = self._used & {vocabulary.id_of(token) for token in vocabulary.added}
        listed = sorted([*added, *spread(sorted(self._used - added), SAMPLED_TOKENS)])
        contents = self._tokens.hash.digest() + self._mask.hash.digest() + starts.tobytes()
        description = {
            "version": VERSION,
            "id": hashlib.sha256(contents).hexdigest(),
            "sequenceLength": length,
            "tokenizer": vocabulary.name,
            "tokens": {str(number): vocabulary.token_of(number) for number in listed},
            "endTokens": sorted(end_tokens),
        }
        if chat_template is not None:
            description["chatTemplate"] = chat_template
        if needs_plain_class:
            description["tokenizerClass"] = PLAIN_CLASS
        text = json.dumps(description, ensure_ascii=False).encode(errors="replace")
        self._tokens.finish(numpy.frombuffer(text, "u1"), starts)
        self._mask.finish(numpy.frombuffer(text, "u1"))
        self._note.write(text + b"\n")
