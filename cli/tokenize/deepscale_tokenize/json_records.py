"""JSON Lines and JSON arrays.

pyarrow reads no arrays, and gives each field one type, so that it would alter or refuse sound records.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .problems import InputError

LONGEST_RECORD = 64_000_000  # characters
BETWEEN = re.compile(r"[\s,]*")
SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def is_blank(line: str) -> bool:
    return not line or line.isspace() or line.lstrip().startswith(("#", "//"))


@dataclass
class Lines:
    path: Path
    first: int
    text: str

    def __iter__(self) -> Iterator[tuple[str, object]]:
        path = str(self.path)
        for number, line in enumerate(self.text.split("\n"), self.first):
            if is_blank(line):
                continue
            place = f"{path}:{number}"
            try:
                value = _whole(_DECODER.decode(line), line)
            except (InputError, ValueError, RecursionError) as error:
                raise _fault(place, error, "Put one whole record on each line") from None
            yield place, value


def lines(path: Path, blocks: Iterable[str]) -> Iterator[Lines]:
    for first, text in whole_lines(path, blocks):
        if not all(map(is_blank, text.split("\n"))):
            yield Lines(path, first, text)


def whole_lines(path: Path, blocks: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Blocks that end where lines do, each with the number of its first line."""
    first, size = 1, 0
    begun: list[str] = []
    for block in blocks:
        end = block.rfind("\n") + 1
        if end:
            yield first, "".join([*begun, block[:end]])
            first, begun, size = first + block.count("\n"), [], 0
        begun.append(block[end:])
        size += len(block) - end
        if size > LONGEST_RECORD:
            raise _too_long(f"{path}:{first}")
    if size:
        yield first, "".join(begun)


def values(path: Path, blocks: Iterator[str]) -> Iterator[tuple[str, object, int]]:
    """The items of an array, or objects that follow each other, with their places and sizes."""
    text, at, line, count, is_in_array = "", 0, 1, 0, False

    def read_more() -> bool:
        """As much again, so that a long record is not parsed anew for each block."""
        nonlocal text, at
        more, left = "", len(text) - at
        while len(more) <= left and (block := next(blocks, None)) is not None:
            more += block
        if more:
            text, at = text[at:] + more, 0
        return bool(more)

    while at < len(text) or read_more():
        end = BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        if end == at and text[at] == "[]"[is_in_array]:
            end, is_in_array = at + 1, not is_in_array
        elif end == at:
            place = f"{path}:{line}, record {count + 1}"
            try:
                value, end = _DECODER.raw_decode(text, at)
                yield place, _whole(value, text[at:end]), end - at
            except (InputError, ValueError, RecursionError) as error:
                if isinstance(error, json.JSONDecodeError):
                    place = f"{path}:{line + text.count(chr(10), at, error.pos)}, record {count + 1}"
                    may_go_on = error.msg.startswith("Unterminated") or error.pos > len(text) - 16
                    if may_go_on and len(text) - at > LONGEST_RECORD:
                        raise _too_long(place) from None
                    if may_go_on and read_more():
                        continue
                raise _fault(place, error, "Mend it") from None
            count += 1
        line, at = line + text.count("\n", at, end), end
    if is_in_array:
        raise InputError(f"{path}:{line}: ends inside its array, after record {count}. Copy it again")


def _whole(value: object, source: str) -> object:
    if SURROGATE.search(source):
        json.dumps(value, ensure_ascii=False).encode()
    return value


def _fault(place: str, error: Exception, remedy: str) -> InputError:
    if isinstance(error, InputError):
        return InputError(f"{place}: {error}")
    if isinstance(error, UnicodeEncodeError):
        half = ascii(error.object[error.start])
        return InputError(f"{place}: has {half}, which is half of a character. Remove it")
    cause = "nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", error)
    return InputError(f"{place}: is not JSON ({cause}). {remedy}")


def _too_long(place: str) -> InputError:
    return InputError(f"{place}: is longer than {LONGEST_RECORD:,} characters. Split it into records")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f'"{key}" is given twice. Remove one')
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
