"""Encodes a batch of records. The result depends on nothing else, so any process of any node may do it."""

import array
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy

from . import records
from .encoding import Encoder, Tokens
from .inputs import Batch
from .problems import Findings, InputError, Report


@dataclass
class Tally:
    read: int = 0
    cut: int = 0
    left_out: int = 0
    lost_answers: int = 0
    longest: int = 0  # the length that would keep every answer
    end_tokens: set[int] = field(default_factory=set)
    chat_template: str | None = None
    findings: Findings = field(default_factory=Findings)

    def add(self, later: "Tally") -> None:
        self.read += later.read
        self.cut += later.cut
        self.left_out += later.left_out
        self.lost_answers += later.lost_answers
        self.longest = max(self.longest, later.longest)
        self.end_tokens |= later.end_tokens
        self.chat_template = self.chat_template or later.chat_template
        self.findings.add(later.findings)


@dataclass
class Encoded:
    """Pieces that each begin a record, except one that follows a piece which is open."""

    ids: Any
    is_target: Any
    sizes: Any
    is_later_part: Any  # for each piece: whether it is of the same chat as the one before
    is_open: bool  # the last piece, since its text goes on in the next batch
    tally: Tally

    def pieces(self) -> Iterator[tuple[Any, Any, bool]]:
        start = 0
        for stop in numpy.cumsum(self.sizes).tolist():
            yield self.ids[start:stop], self.is_target[start:stop], self.is_open and stop == len(self.ids)
            start = stop

    def save(self, file: BinaryIO) -> None:
        """Not as a pickle, which would let whoever can write to the volume run code."""
        tally = vars(self.tally) | {
            "end_tokens": [*self.tally.end_tokens],
            "findings": self.tally.findings.found,
        }
        note = numpy.frombuffer(json.dumps([self.is_open, tally]).encode(), "u1")
        for values in (self.ids, self.is_target, self.sizes, self.is_later_part, note):
            numpy.save(file, values)

    @staticmethod
    def load(file: BinaryIO) -> "Encoded":
        ids, is_target, sizes, is_later_part, note = (numpy.load(file) for _ in range(5))
        is_open, tally = json.loads(note.tobytes())
        tally |= {"end_tokens": set(tally["end_tokens"]), "findings": Findings(tally["findings"])}
        return Encoded(ids, is_target, sizes, is_later_part, is_open, Tally(**tally))


def whole_answers(tokens: Tokens, length: int) -> Tokens:
    """As much as fits a sample without cutting an answer, which may be nothing."""
    if len(tokens.ids) <= length:
        return tokens
    ends = [end for end in tokens.ends if end <= length]
    stop = max(ends, default=0)
    return Tokens(tokens.ids[:stop], tokens.is_target[:stop], ends)


def encode(encoder: Encoder, length: int, batch: Batch) -> Encoded:
    encoder.begin_batch()
    gathering = _Gathering(encoder, length)
    for place, value in batch:
        try:
            gathering.add(value, gathering.tally.findings.about(place))
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        except RecursionError:
            raise InputError(f"{place}: is nested too deeply. Flatten its fields") from None
    return gathering.result()


class _Gathering:
    def __init__(self, encoder: Encoder, length: int) -> None:
        self._encoder, self._length = encoder, length
        self._ids, self._is_target = array.array("I"), bytearray()
        self._sizes: list[int] = []
        self._is_later_part = bytearray()
        self._is_open = False
        self.tally = Tally()

    def add(self, value: object, report: Report) -> None:
        if isinstance(value, records.Note):
            report(value.sentence)
            return
        record = value if isinstance(value, records.TextPart) else records.parse(value, report)
        is_kept = False
        match record:
            case records.TextPart():
                is_kept = self._add_piece([self._encoder.text(record, report)])
                self._is_open = not record.is_last
            case records.Text():
                is_kept = self._add_piece(self._encoder.whole_text(record, report))
            case records.Completion():
                is_kept = self._add_answers([self._encoder.completion(record, report)], report)
            case records.Chat():
                is_kept = self._add_answers(self._encoder.chat(record, report), report)
        if not self._is_open:
            self.tally.read += 1
            self.tally.left_out += not is_kept

    def result(self) -> Encoded:
        self.tally.chat_template = self._encoder.chat_template
        ids, is_target = numpy.frombuffer(self._ids, "u4"), numpy.frombuffer(self._is_target, "u1")
        return Encoded(
            ids,
            is_target,
            numpy.array(self._sizes, "i8"),
            numpy.frombuffer(self._is_later_part, "u1"),
            self._is_open,
            self.tally,
        )

    def _add_piece(self, parts: Iterator[Tokens] | list[Tokens], is_later_part: bool = False) -> bool:
        start = len(self._ids)
        for part in parts:
            self._ids.fromlist(part.ids)
            self._is_target += part.is_target
            self.tally.end_tokens.update([part.ids[end - 1] for end in part.ends])
        if size := len(self._ids) - start:
            self._sizes.append(size)
            self._is_later_part.append(is_later_part)
        return size > 0

    def _add_answers(self, passages: list[Tokens], report: Report) -> bool:
        kept = lost = 0
        for passage in passages:
            fitting = whole_answers(passage, self._length)
            self._add_piece([fitting], is_later_part=kept > 0)
            kept += len(fitting.ends)
            lost += len(passage.ends) - len(fitting.ends)
            self.tally.longest = max(self.tally.longest, passage.ends[-1])
        if lost:
            fate = "keeps only the answers that fit whole" if kept else "is left out"
            report(f"is longer than {self._length} tokens, and {fate}")
            self.tally.cut += kept > 0
        self.tally.lost_answers += lost
        return kept > 0
