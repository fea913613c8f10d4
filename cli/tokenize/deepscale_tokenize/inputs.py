"""Reads a file in batches of records, the same however it was saved. No batch is much larger than BLOCK."""

import contextlib
import io
import itertools
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

from . import json_records, tables
from .files import STANDARD_INPUT, ending_of
from .problems import InputError
from .records import Note, TextPart

BLOCK = 1 << 18  # characters
COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}
COLUMNAR = {b"PAR1\x15": "Parquet", b"ARROW1\0": "Arrow", b"\xff\xff\xff\xff": "an Arrow stream"}

Cut = Callable[[Iterable[str]], Iterator[TextPart]]


class Batch(Protocol):
    """Each place with the value there. It is sent to a worker, which may still have to parse it."""

    def __iter__(self) -> Iterator[tuple[str, object]]: ...


def read(path: Path, cut: Cut) -> Iterator[tuple[Batch, int]]:
    """With each batch, how many of the file's bytes have been read."""
    with sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb") as file:
        is_empty = True
        for batch in _batches(path, file, cut):
            is_empty = False
            yield batch, file.tell() if file.seekable() else 0
    if is_empty:
        yield [(str(path), Note("has no records"))], 0


def whole_text(path: Path) -> str:
    with path.open("rb") as file:
        text = "".join(_blocks(path, file))
    if not text.strip():
        raise InputError(f"{path}: is empty")
    return text


def format_of(path: Path, start: str) -> str:
    """Tells "text", "lines" of JSON, other "json" and a "table" apart by a name and the first characters."""
    ending = ending_of(path)
    if start.startswith("version https://git-lfs"):
        raise InputError(f"{path}: is only a pointer of Git LFS. Fetch the file with git lfs pull")
    if ending in (".parquet", ".pq", ".arrow", ".feather", ".ipc"):
        raise InputError(f"{path}: is neither Parquet nor Arrow. Copy it again, or correct its name")
    if re.match(r'\s*(\[\s*\{\s*"|\[\s*\]\s*$|\{ *\n\s*")', start):
        return "json"
    if ending in (".yaml", ".yml") or (re.match(r'\s*(\[\s*)+"', start) and ending not in (".csv", ".tsv")):
        raise InputError(
            f"{path}: holds YAML or lists, which would be learned as raw text. Convert it to JSON Lines"
        )
    if ending in (".jsonl", ".jsonlines", ".ndjson", ".json") or re.match(r'\s*\{\s*"', start):
        return "lines"
    if ending in (".csv", ".tsv") or tables.is_table(start):
        return "table"
    # What looks like a comment may be the heading of a text, so the line below must look like a record.
    first = next((line for line in start.split("\n") if not json_records.is_blank(line)), "")
    is_record = re.match(r'\s*\{.*"(text|prompt|messages|conversations|instruction)"\s*:', first)
    return "lines" if is_record else "text"


def _batches(path: Path, file: Any, cut: Cut) -> Iterator[Batch]:
    compression = _kind_among(COMPRESSIONS, file)
    with _named_if_damaged(path, compression):
        if compression:
            import pyarrow

            file = io.BufferedReader(pyarrow.CompressedInputStream(file, compression))
        if kind := _kind_among(COLUMNAR, file):
            from . import columnar

            with _named_if_damaged(path, kind):
                yield from columnar.batches(path, file, kind, BLOCK)
            return
        blocks = _blocks(path, file)
        start = next(blocks, "")
        blocks = itertools.chain([start], blocks)
        match format_of(path, start):
            case "lines":
                yield from json_records.lines(path, blocks)
            case "json":
                yield from _gathered(json_records.values(path, blocks))
            case "table":
                yield from _gathered(tables.rows(path, start, blocks))
            case _:
                yield from ([(str(path), part)] for part in cut(blocks))


def _kind_among(kinds: dict[bytes, str], file: io.BufferedReader) -> str | None:
    start = file.peek(8)  # not read, since a pipe cannot be opened twice
    return next((kind for magic, kind in kinds.items() if start.startswith(magic)), None)


@contextlib.contextmanager
def _named_if_damaged(path: Path, kind: str | None) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, NotImplementedError) as error:  # pyarrow's derive from these
        if not kind or getattr(error, "errno", None):
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"{path}: cannot be read as {kind} ({cause}). Copy it again") from None


def _gathered(records: Iterable[tuple[str, object, int]]) -> Iterator[Batch]:
    batch, total = [], 0
    for place, value, size in records:
        batch.append((place, value))
        total += size
        if total >= BLOCK:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def _decoded(path: Path, file: io.BufferedReader) -> io.TextIOWrapper:
    start = file.peek(4096)[:4096]
    encoding = json.detect_encoding(start)
    is_wide = encoding in ("utf-16", "utf-32")  # its names for those with a byte order mark
    if b"\0" in start and not is_wide:
        raise InputError(
            f"{path}: is neither text nor JSON Lines, Parquet, Arrow, gzip or zstd. "
            "Unpack it, or save it as UTF-8"
        )
    return io.TextIOWrapper(file, encoding, "strict" if is_wide else "surrogateescape")


def _blocks(path: Path, file: io.BufferedReader) -> Iterator[str]:
    """Yields whole lines, many at a time, and a long line in pieces."""
    text, line, starts_line = _decoded(path, file), 1, True
    try:
        while block := text.read(BLOCK):
            block += text.readline(BLOCK)
            if not block.isascii() and (escaped := re.search("[\udc80-\udcff]", block)):
                line += block.count("\n", 0, escaped.start())
                raise InputError(f"{path}:{line}: is not UTF-8. Save the file as that")
            line += block.count("\n")
            if "\ufeff" in block:  # files that were joined keep their byte order marks
                block = re.sub("\n\ufeff+", "\n", block.lstrip("\ufeff") if starts_line else block)
            starts_line = block.endswith("\n")
            yield block
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is damaged {error.encoding}. Save it as UTF-8") from None
    finally:
        if not file.closed:
            text.detach()  # or it would close the file, whose position is still asked for
