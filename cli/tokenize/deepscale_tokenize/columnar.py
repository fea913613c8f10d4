"""Parquet and Arrow, whose rows become the records that they would be in JSON."""

import contextlib
import io
import json
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from .problems import InputError

ROWS_AT_ONCE = 128


@dataclass
class Rows:
    path: Path
    first: int
    rows: Any

    def __iter__(self) -> Iterator[tuple[str, object]]:
        kind = _kind_of(pyarrow.struct(self.rows.schema))
        try:
            rows = self.rows.to_pylist()
        except (ValueError, OverflowError):  # one by one, to find the row
            rows = None
        for index in range(self.rows.num_rows):
            place = f"{self.path}, row {self.first + index}"
            try:
                value = _as_json(rows[index] if rows else self.rows.slice(index, 1).to_pylist()[0], kind)
            except (ValueError, OverflowError) as error:
                raise InputError(f"{place}: has a value that cannot be read ({error}). Mend it") from None
            yield place, value


def batches(path: Path, file: io.BufferedReader, kind: str, size: int) -> Iterator[Rows]:
    """Each of about `size` bytes."""
    first, gathered, total = 1, [], 0
    for piece in _pieces(file, kind, size):
        gathered.append(piece)
        total += piece.nbytes
        if total >= size:
            rows = pyarrow.concat_batches(gathered)  # a copy, since a slice is pickled with all that it is of
            yield Rows(path, first, rows)
            first, gathered, total = first + rows.num_rows, [], 0
    if gathered:
        yield Rows(path, first, pyarrow.concat_batches(gathered))


def _pieces(file: Any, kind: str, size: int) -> Iterator[Any]:
    with contextlib.ExitStack() as stack:
        if kind != "an Arrow stream" and not file.seekable():  # these have their index at the end
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        if kind == "Parquet":
            # Without the buffer's size, a whole row group would be read at once.
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            stored = table.iter_batches(ROWS_AT_ONCE, use_threads=False)
        elif kind == "Arrow":
            table = pyarrow.ipc.open_file(file)
            stored = map(table.get_batch, range(table.num_record_batches))
        else:
            stored = pyarrow.ipc.open_stream(file)
        for batch in stored:
            step = max(1, batch.num_rows * size // max(batch.nbytes, 1))
            yield from (batch.slice(start, step) for start in range(0, batch.num_rows, step))


def _kind_of(of: Any) -> Any:
    """The type in terms that are quicker to follow: a dict, a list, a tuple for a map, or a word."""
    if getattr(of, "extension_name", "") == "arrow.json":
        return "json"
    if pyarrow.types.is_struct(of):
        return {field.name: _kind_of(field.type) for field in of}
    if pyarrow.types.is_map(of):
        return (_kind_of(of.item_type),)
    if hasattr(of, "value_field"):
        return [_kind_of(of.value_type)]
    return "plain"


def _as_json(value: Any, kind: Any) -> Any:
    """A struct has every field that any row has, with null where this row has none."""
    if value is None:
        return None
    if isinstance(kind, dict):
        # pandas writes NaN for what is missing, and only that differs from itself.
        return {
            key: _as_json(each, kind[key]) for key, each in value.items() if each is not None and each == each
        }
    if isinstance(kind, list):
        return [_as_json(each, kind[0]) for each in value]
    if isinstance(kind, tuple):
        return {key: _as_json(each, kind[0]) for key, each in value}
    if kind == "json":
        return json.loads(value)
    if isinstance(value, bytes):  # some writers do not mark text as such
        with contextlib.suppress(UnicodeDecodeError):
            return value.decode()
    return value
