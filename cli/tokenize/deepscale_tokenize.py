#!/usr/bin/env python3
"""Turns text or JSON Lines into training data, with a model's own tokenizer and chat template.

A line of JSON Lines has "text", or "prompt" and "completion", or "messages". Records are packed so
that each lies within one sample, and only text, completions and the assistant's turns are targets.
Beside OUTPUT.npy it writes OUTPUT.mask.npy and OUTPUT.packing.json; keep the three together.

Example: deepscale tokenize chats.jsonl --model models/smol --sequence-length 1024 --output chats.npy
"""

import argparse
import codecs
import contextlib
import io
import itertools
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")

TEXT_AT_ONCE = 1 << 20  # characters
LONGEST_LINE = 64_000_000  # the tokenizer takes a line whole


class InputError(Exception):
    """Its message names the cause and the remedy."""


@dataclass
class Record:
    tokens: list[int]
    is_target: list[bool]
    may_span: bool = False  # plain text goes on in the next sample; anything else would lose its prompt
    is_sequel: bool = False  # a further part of the same text


class Encoder:
    """Makes records."""

    def __init__(self, model: str) -> None:
        from transformers import AutoTokenizer  # only now, so that --help is quick and needs no library

        try:
            self._tokenizer: Any = AutoTokenizer.from_pretrained(model)
        except Exception as error:  # transformers raises many kinds
            raise InputError(
                f"--model {model}: cannot load its tokenizer. {str(error).splitlines()[0]}"
            ) from None
        if self._tokenizer.eos_token_id is None or not self._tokenizer("some text").input_ids:
            raise InputError(
                f"--model {model}: has no tokenizer with an end token. Download tokenizer.json too"
            )
        self.end_token: int = self._tokenizer.eos_token_id
        self.vocabulary = len(self._tokenizer)

    def text(self, text: str, *, starts: bool = True, ends: bool = True) -> Record:
        tokens = self._tokenizer(text, add_special_tokens=starts).input_ids
        record = Record(tokens, [True] * len(tokens), may_span=True, is_sequel=not starts)
        return self._ended(record) if ends else record

    def fields(self, fields: object) -> Record:
        match fields:
            case {"tools": [_, *_]}:
                raise InputError('"tools" is not built yet. Describe them in a system message')
            case {"messages": list(messages)}:
                return self._conversation(messages, 0)
            case {"prompt": list(prompt), "completion": list(completion)}:
                return self._conversation(prompt + completion, len(prompt))
            case {"prompt": str(prompt), "completion": str(completion)}:
                text = prompt + completion
                return self._ended(self._with_targets(text, [(len(prompt), len(text))], special_tokens=True))
            case {"text": str(text)}:
                return self.text(text)
        raise InputError('needs "text", or "prompt" and "completion", or a list of "messages"')

    def _ended(self, record: Record) -> Record:
        if record.tokens[-1:] != [self.end_token]:
            record.tokens.append(self.end_token)
            record.is_target.append(True)
        record.is_target[-1] = True
        return record

    def _with_targets(self, text: str, spans: list[tuple[int, int]], *, special_tokens: bool) -> Record:
        encoded = self._tokenizer(text, add_special_tokens=special_tokens, return_offsets_mapping=True)
        is_target = [any(begin < stop <= end for begin, end in spans) for _, stop in encoded.offset_mapping]
        return Record(encoded.input_ids, is_target)

    def _render(self, messages: list[Any], *, prompt: bool = False) -> str:
        try:
            return str(
                self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=prompt)
            )
        except Exception as error:  # a template may raise anything
            raise InputError(f"the model's chat template refuses it: {error}") from None

    def _conversation(self, messages: list[Any], first_target: int) -> Record:
        if not self._tokenizer.chat_template:
            raise InputError('the model has no chat template. Give "prompt" and "completion" as text')
        for message in messages:
            if (
                not isinstance(message, dict)
                or "role" not in message
                or not {"content", "tool_calls"} & set(message)
            ):
                raise InputError('each message needs a "role" and a "content"')
        turns = [i for i in range(max(first_target, 1), len(messages)) if messages[i]["role"] == "assistant"]
        if not turns:
            raise InputError('has no answer with the role "assistant", so nothing to learn')
        text = self._render(messages)
        spans = []
        for turn in turns:
            before, after = self._render(messages[:turn], prompt=True), self._render(messages[: turn + 1])
            if not (text.startswith(after) and after.startswith(before)):
                raise InputError(
                    "the chat template rewrites earlier turns, so the answers cannot be found in it. "
                    'Give "prompt" and "completion" as text'
                )
            spans.append((len(before), len(after)))
        return self._with_targets(text, spans, special_tokens=False)  # the template has them


class TextFile:
    """Reads UTF-8, or UTF-16 or UTF-32 with a byte order mark, and knows the line that it is in."""

    def __init__(self, path: Path, file: io.BufferedReader) -> None:
        start = file.peek(4096)  # not read, since a pipe cannot be opened twice
        if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            self._file = io.TextIOWrapper(file, "utf-32")
        elif start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self._file = io.TextIOWrapper(file, "utf-16")
        elif b"\0" in start:
            raise InputError(f"{path}: is neither text nor JSON Lines. Unpack or convert it")
        else:
            self._file = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape")
        self._path = path
        self._line = 1

    def line(self) -> str:
        text = self._file.readline(LONGEST_LINE + 1)
        if len(text) > LONGEST_LINE:
            raise InputError(
                f"{self._path}:{self._line}: is longer than {LONGEST_LINE:,} characters. Split it into lines"
            )
        return self._checked(text)

    def some_lines(self) -> str:
        return self._checked(self._file.read(TEXT_AT_ONCE)) + self.line()

    def _checked(self, text: str) -> str:
        escaped = re.search("[\udc80-\udcff]", text)
        self._line += text.count("\n", 0, escaped.start() if escaped else None)
        if escaped:
            raise InputError(f"{self._path}:{self._line}: is not UTF-8. Save the file as that")
        return text


def read_text(start: str, file: TextFile, encoder: Encoder) -> Iterator[Record]:
    starts = True
    part = start + file.some_lines()
    while part:
        following = file.some_lines()
        yield encoder.text(part, starts=starts, ends=not following)
        starts, part = False, following


def read_json_lines(path: Path, lines: Iterable[str], encoder: Encoder) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        try:
            if line.strip() and not line.lstrip().startswith(("#", "//")):
                yield encoder.fields(json.loads(line))
        except (json.JSONDecodeError, RecursionError) as error:
            cause = getattr(error, "msg", "nested too deeply")
            raise InputError(
                f"{path}:{number}: is not JSON ({cause}). Put one whole record on each line"
            ) from None
        except (InputError, TypeError, ValueError) as error:
            raise InputError(f"{path}:{number}: {error}") from None


def read_records(path: Path, encoder: Encoder) -> Iterator[Record]:
    try:
        with path.open("rb") as raw:
            file = TextFile(path, raw)
            first = file.line()
            if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or re.match(r'\s*\{\s*"', first):
                yield from read_json_lines(path, itertools.chain([first], iter(file.line, "")), encoder)
            else:
                yield from read_text(first, file, encoder)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is damaged {error.encoding}. Save it as UTF-8") from None


class ArrayFile:
    """A one-dimensional .npy that grows. Its header has the same size whatever the length."""

    def __init__(self, file: BinaryIO, dtype: str) -> None:
        self._file, self._dtype = file, dtype
        self.length = 0
        self.write_header()

    def extend(self, values: list[int] | list[bool]) -> None:
        import numpy

        self._file.write(numpy.array(values, self._dtype).tobytes())
        self.length += len(values)

    def write_header(self) -> None:
        import numpy

        self._file.seek(0)
        header = {"descr": self._dtype, "fortran_order": False, "shape": (self.length,)}
        numpy.lib.format.write_array_header_1_0(self._file, header)


@dataclass
class Packer:
    """Lays records into samples, and counts."""

    tokens: ArrayFile
    mask: ArrayFile
    length: int
    padding_token: int
    records: int = 0
    targets: int = 0
    cut: int = 0

    def add(self, record: Record) -> None:
        tokens, is_target = record.tokens, record.is_target
        if not record.is_sequel:
            self.records += 1
            is_target[0] = False  # it would be predicted from another record
            if len(tokens) > self.length and not record.may_span:
                self.cut += 1
                tokens, is_target = tokens[: self.length], is_target[: self.length]
                if not any(is_target):
                    return
            if self._room() < len(tokens) <= self.length:
                self._pad(self._room())
        self.tokens.extend(tokens)
        self.mask.extend(is_target)
        self.targets += sum(is_target)

    def finish(self) -> None:
        self._pad(self._room() + 1)  # a sample ends with the first token of the next
        self.tokens.write_header()
        self.mask.write_header()

    def _room(self) -> int:
        return -self.tokens.length % self.length

    def _pad(self, count: int) -> None:
        self.tokens.extend([self.padding_token] * count)
        self.mask.extend([False] * count)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes that name only if all goes well."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def tokenize(inputs: list[Path], model: str, length: int, output: Path) -> str:
    if output.suffix != ".npy":
        raise InputError(f"--output {output}: must end in .npy")
    if length < 2:
        raise InputError("--sequence-length must be 2 or more")
    encoder = Encoder(model)
    output.parent.mkdir(parents=True, exist_ok=True)
    with (
        replacing(output) as tokens,
        replacing(output.with_suffix(".mask.npy")) as mask,
        replacing(output.with_suffix(".packing.json")) as note,
    ):
        token_type = "<u2" if encoder.vocabulary <= 1 << 16 else "<u4"
        packer = Packer(ArrayFile(tokens, token_type), ArrayFile(mask, "|u1"), length, encoder.end_token)
        for path in inputs:
            for record in read_records(path, encoder):
                packer.add(record)
        if packer.targets == 0:
            raise InputError(
                "no token would be a target. Give records, and a --sequence-length longer than their prompts"
            )
        packer.finish()
        note.write(json.dumps({"sequenceLength": length}).encode() + b"\n")
    if packer.cut:
        print(
            f"warning: {packer.cut} records were longer than {length} tokens, and lost their ends",
            file=sys.stderr,
        )
    share = packer.targets / (packer.tokens.length - 1)
    samples = packer.tokens.length // length
    return f"{output}: {packer.records} records in {samples} samples of {length} tokens, {share:.0%} targets"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="deepscale tokenize", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("inputs", nargs="+", type=Path, metavar="FILE", help="text, or JSON Lines (.jsonl)")
    parser.add_argument("--model", required=True, help="a Hugging Face folder, or a name on the hub")
    parser.add_argument(
        "--sequence-length", type=int, required=True, metavar="N", help="as the job will have it"
    )
    parser.add_argument("--output", "-o", type=Path, required=True, metavar="OUTPUT.npy")
    parser.add_argument("--version", action="version", version="@PROJECT_VERSION@")  # filled in by CMake
    arguments = parser.parse_args()
    try:
        print(tokenize(arguments.inputs, arguments.model, arguments.sequence_length, arguments.output))
    except ImportError as missing:
        sys.exit(f"deepscale tokenize: {missing}. Install it with: pip install transformers jinja2")
    except InputError as error:
        sys.exit(f"deepscale tokenize: {error}")
    except OSError as error:
        sys.exit(f"deepscale tokenize: {error.filename or arguments.output}: {error.strerror}")


if __name__ == "__main__":
    main()
