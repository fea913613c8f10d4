"""CSV and TSV.

Python's own reader is strict. pyarrow's takes all that follows a stray quote for one value, in silence.
"""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from .json_records import LONGEST_RECORD, whole_lines
from .problems import InputError
from .records import LEARN_FLAGS, NEEDS, Note

DELIMITERS = ",;\t|"
KINDS = [
    {"messages"},
    {"conversations"},
    {"conversation"},
    {"prompt", "completion"},
    {"instruction", "output"},
    {"text"},
]
CONTENTS = set().union(*KINDS)
FLAGS = {*LEARN_FLAGS, "label"}
KNOWN = CONTENTS | FLAGS | {"input", "system", "history", "tools", "documents"}
TRUTHS = {"0": 0, "0.0": 0, "false": 0, "1": 1, "1.0": 1, "true": 1}
MOST_TITLE_LINES = 10


def is_table(start: str) -> bool:
    """A line of short names, and then rows that all have as many cells. data_files.cpp has the same rule."""
    start = start[:65536].lstrip("\n")
    header = start.partition("\n")[0]
    for delimiter in DELIMITERS:
        names = [name.strip('"') for name in header.split(delimiter)]
        if len(names) < 2:
            continue
        if any(kind <= {name.strip(' "').lower() for name in names} for kind in KINDS) and all(
            re.fullmatch(r'"?\w*"?', name.strip()) for name in names
        ):
            return True
        names = names[not names[0] :]  # pandas leaves the first empty
        if all(re.fullmatch(r"[^\W\d_][\w -]{0,39}", name) and name.count(" ") <= 2 for name in names):
            with contextlib.suppress(csv.Error):
                below = list(
                    itertools.islice(filter(None, csv.reader(io.StringIO(start), delimiter=delimiter)), 22)
                )
                # The last row may have been cut.
                widths = [len(row) for row in (below if len(start) < 60_000 else below[:-1])]
                if len(widths) > 2 and len(set(widths)) == 1:
                    return True
    return False


def rows(path: Path, start: str, blocks: Iterable[str]) -> Iterator[tuple[str, object, int]]:
    """Each with its place and its size."""
    if not start.strip():
        return
    csv.field_size_limit(LONGEST_RECORD)
    above, delimiter, names = _header(path, start)
    lines = (line for _, text in whole_lines(path, blocks) for line in io.StringIO(text))
    for number, title in enumerate(itertools.islice(lines, above), 1):
        if title.strip(DELIMITERS + " \n") and not title.startswith("sep="):
            yield f"{path}:{number}", Note("is above the table's header, and is left out"), len(title)
    # A cell's first space belongs to it, as a completion's often does, unless the header has such spaces too.
    is_spaced = f"{delimiter} " in re.sub('"[^"]*"', "", start.split("\n", above + 1)[above])
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=is_spaced)
    while True:
        place = f"{path}:{above + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise InputError(
                f"{place}: has a stray quote ({error}). "
                "Put the cell in quotes, and double the quotes within it"
            ) from None
        if cells is None:
            return
        if any(cell.strip() for cell in cells) and _names(cells) != names:  # joined files repeat the header
            yield place, _record(place, names, cells), sum(map(len, cells)) + len(cells)


def _names(cells: list[str]) -> list[str]:
    names = [
        name.lower() if name.lower() in KNOWN else name for name in (cell.strip(' "\xa0') for cell in cells)
    ]
    while names and not names[-1]:
        names.pop()
    return names


def _header(path: Path, start: str) -> tuple[int, str, list[str]]:
    """How many lines are above it, the delimiter, and the columns' names."""
    lines = [
        (above, line)
        for above, line in enumerate(start.split("\n", MOST_TITLE_LINES)[:MOST_TITLE_LINES])
        if line.strip()
    ]
    # A single column has no delimiter to go by.
    delimiters = (
        sorted(DELIMITERS, key=lambda each: each != "\t") if ".tsv" in path.name.lower() else DELIMITERS
    )
    for (above, line), delimiter in itertools.product(lines, delimiters):
        names = _names(next(csv.reader([line], delimiter=delimiter)))
        if any(kind <= set(names) for kind in KINDS):
            if repeated := [name for name in names if name in KNOWN and names.count(name) > 1]:
                raise InputError(f'{path}:{above + 1}: the column "{repeated[0]}" is given twice. Remove one')
            return above, delimiter, names
    above, line = lines[0] if lines else (0, "")
    raise InputError(
        f"{path}:{above + 1}: is a table, whose header {NEEDS}. It is {line[:200]!r}. Rename the columns"
    )


def _record(place: str, names: list[str], cells: list[str]) -> dict[str, object]:
    if len(cells) < len(names) or any(cell.strip() for cell in cells[len(names) :]):
        raise InputError(
            f"{place}: has {len(cells)} cells, and the header has {len(names)}. "
            "Put quotes around a cell that holds the delimiter or a line break"
        )
    row = {name: cell for name, cell in zip(names, cells, strict=False) if name}
    record: dict[str, object] = {name: cell for name, cell in row.items() if cell}
    # An empty cell is an absent field, unless the record is incomplete without it.
    if not any(kind <= set(record) for kind in KINDS):
        fullest = max((kind for kind in KINDS if kind <= set(row)), key=lambda kind: len(kind & set(record)))
        record = dict.fromkeys(fullest, "") | record
    for name in FLAGS & set(record):
        record[name] = TRUTHS.get(row[name].strip().lower(), row[name])
    return record
