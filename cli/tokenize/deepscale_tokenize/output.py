"""Writes NAME.npy, NAME.mask.npy and NAME.packing.json, which docs/tokenize.md describes."""

import contextlib
import hashlib
import json
import os
import shutil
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


def _write_header(file: BinaryIO, dtype: str, size: int) -> None:
    numpy.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": (size,)})


class _Array:
    """A one-dimensional .npy that grows. Its header has the same size whatever the length."""

    def __init__(self, file: BinaryIO, dtype: str) -> None:
        self._file, self._dtype = file, dtype
        self.size = 0
        self.hash = hashlib.sha256()
        _write_header(file, dtype, 0)

    def extend(self, values: Any) -> None:
        data = numpy.asarray(values, self._dtype).tobytes()
        self._file.write(data)
        self.hash.update(data)
        self.size += len(values)

    def finish(self, description: bytes) -> None:
        self._file.seek(0)
        _write_header(self._file, self._dtype, self.size)
        self._file.seek(0, os.SEEK_END)
        numpy.save(self._file, numpy.frombuffer(description, "u1"))


class Output:
    def __init__(self, files: list[BinaryIO], starts: BinaryIO, vocabulary: Vocabulary, length: int) -> None:
        """`starts` is a file for the records' offsets, until they can follow the tokens."""
        self._tokens_file, mask, self._note = files
        self._tokens = _Array(self._tokens_file, "<u2" if vocabulary.size <= 1 << 16 else "<u4")
        self._mask = _Array(mask, "|u1")
        self._starts, self._vocabulary, self._length = starts, vocabulary, length
        self._is_used = numpy.zeros(vocabulary.size, bool)
        self.targets = self.padding = 0
        self.first_sample: list[
            list[tuple[int, int]]
        ] = []  # its records' tokens, and whether each is a target

    @property
    def size(self) -> int:
        return self._tokens.size

    def start_record(self) -> None:
        self._starts.write(self.size.to_bytes(8, "little"))
        if self.size < self._length:
            self.first_sample.append([])

    def write(self, ids: Any, is_target: Any) -> None:
        if (room := self._length - self.size) > 0:
            self.first_sample[-1] += zip(ids[:room].tolist(), is_target[:room].tolist(), strict=True)
        self._extend(ids, is_target)
        self.targets += int(numpy.count_nonzero(is_target))

    def pad(self, count: int) -> None:
        if count > 0:
            end = self._vocabulary.id_of(self._vocabulary.end)
            self._extend(numpy.full(count, end), numpy.zeros(count, bool))
            self.padding += count

    def finish(self, described: dict[str, Any]) -> None:
        vocabulary, records = self._vocabulary, self._starts.tell() // 8
        used = set(numpy.flatnonzero(self._is_used).tolist())
        added = used & {vocabulary.id_of(token) for token in vocabulary.added}
        listed = sorted([*added, *spread(sorted(used - added), SAMPLED_TOKENS)])
        digest = hashlib.sha256(self._tokens.hash.digest() + self._mask.hash.digest())
        self._starts.seek(0)
        while block := self._starts.read(1 << 20):
            digest.update(block)
        description = {
            "version": VERSION,
            "id": digest.hexdigest(),
            "sequenceLength": self._length,
            "tokenizer": vocabulary.name,
            "tokens": {str(number): vocabulary.token_of(number) for number in listed},
        }
        text = json.dumps(description | described, ensure_ascii=False).encode(errors="replace")
        self._tokens.finish(text)
        _write_header(self._tokens_file, "<u8", records)
        self._starts.seek(0)
        shutil.copyfileobj(self._starts, self._tokens_file)
        self._mask.finish(text)
        self._note.write(text + b"\n")

    def _extend(self, ids: Any, is_target: Any) -> None:
        self._tokens.extend(ids)
        self._mask.extend(is_target)
        self._is_used[ids] = True
