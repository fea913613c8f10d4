"""Reads a file as one text or as JSON Lines, the same however it was saved."""

import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .problems import InputError
from .records import Text

BLOCK = 1 << 20  # characters
LONGEST_LINE = 64_000_000
COLUMNS = {
    "text",
    "prompt",
    "completion",
    "messages",
    "instruction",
    "output",
    "question",
    "answer",
    "response",
}


def read(path: Path) -> Iterator[tuple[str, object]]:
    """Yields each place with the JSON value there, or one Text, whose blocks are read on demand."""
    with path.open("rb") as file:
        blocks = _blocks(path, file)
        start = next(blocks, "")
        blocks = itertools.chain([start], blocks)
        if has_records(path, start):
            yield from _json_lines(path, blocks)
        else:
            yield str(path), Text(blocks)


def whole_text(path: Path) -> str:
    with path.open("rb") as file:
        text = "".join(_blocks(path, file))
    if not text.strip():
        raise InputError(f"{path}: is empty")
    return text


def has_records(path: Path, start: str = "") -> bool:
    """Tells JSON Lines from text by a file's name and first characters, and refuses other formats."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv") or _has_header(start):
        raise InputError(
            f"{path}: is a table (CSV or TSV), which would be learned as raw text. Convert it to JSON Lines "
            'whose records have "text", or "prompt" and "completion"'
        )
    if re.match(r'\s*\[\s*\{\s*"', start):
        raise InputError(f"{path}: is one JSON array. Convert it to JSON Lines, as jq -c '.[]' does")
    if suffix in (".yaml", ".yml") or re.match(r'\s*(\[\s*)+"', start):
        raise InputError(
            f"{path}: holds YAML or lists, which would be learned as raw text. Convert it to JSON Lines"
        )
    if suffix in (".jsonl", ".ndjson", ".json") or re.match(r'\s*\{\s*"', start):
        return True
    # What looks like a comment may be the heading of a text, so the line below must look like a record.
    first = next((line for line in start.split("\n") if not _is_blank(line)), "")
    return bool(re.match(r'\s*\{.*"(text|prompt|messages)"\s*:', first))


def _has_header(start: str) -> bool:
    names = [name.strip(' "') for name in re.split("[,;\t]", start.lstrip().partition("\n")[0].lower())]
    return len(names) > 1 and not COLUMNS.isdisjoint(names) and all(re.fullmatch(r"\w*", n) for n in names)


def _is_blank(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith(("#", "//"))


def _decoded(path: Path, file: io.BufferedReader) -> io.TextIOWrapper:
    start = file.peek(4096)[:4096]  # not read, since a pipe cannot be opened twice
    encoding = json.detect_encoding(start)
    is_wide = encoding in ("utf-16", "utf-32")  # its names for those with a byte order mark
    if b"\0" in start and not is_wide:
        raise InputError(f"{path}: is neither text nor JSON Lines. Unpack it, or save it as UTF-8")
    return io.TextIOWrapper(file, encoding, "strict" if is_wide else "surrogateescape")


def _blocks(path: Path, file: io.BufferedReader) -> Iterator[str]:
    """Yields whole lines, many at a time."""
    text, line = _decoded(path, file), 1
    try:
        while block := text.read(BLOCK):
            block += text.readline(LONGEST_LINE + 1)
            escaped = re.search("[\udc80-\udcff]", block)
            last_line = block.rfind("\n", 0, -1) + 1
            if escaped:
                line += block.count("\n", 0, escaped.start())
                raise InputError(f"{path}:{line}: is not UTF-8. Save the file as that")
            if len(block) - last_line > LONGEST_LINE:
                line += block.count("\n", 0, last_line)
                raise InputError(
                    f"{path}:{line}: is longer than {LONGEST_LINE:,} characters. Split it into lines"
                )
            line += block.count("\n")
            yield re.sub("(?m)^\ufeff+", "", block)  # files that were joined keep their byte order marks
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is damaged {error.encoding}. Save it as UTF-8") from None


def _json_lines(path: Path, blocks: Iterable[str]) -> Iterator[tuple[str, object]]:
    lines = (line for block in blocks for line in block.removesuffix("\n").split("\n"))
    for number, line in enumerate(lines, 1):
        if _is_blank(line):
            continue
        place = f"{path}:{number}"
        try:
            value = json.loads(line, object_pairs_hook=_without_repeats)
            if re.search(r"\\u[dD][89a-fA-F]", line):
                json.dumps(value, ensure_ascii=False).encode()
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        except UnicodeEncodeError as error:
            half = ascii(error.object[error.start])
            raise InputError(f"{place}: has {half}, which is half of a character. Remove it") from None
        except (ValueError, RecursionError) as error:
            cause = "nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", error)
            raise InputError(f"{place}: is not JSON ({cause}). Put one whole record on each line") from None
        yield place, value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f'"{key}" is given twice. Remove one')
    return fields
