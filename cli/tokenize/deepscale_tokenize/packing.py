"""Lays records into samples.

Sample i has the inputs [i * length, (i + 1) * length), and each input's target is the token after it.
"""

import bisect
from typing import Any

from .output import Output

# Records wait until there are so many, or so many tokens. More would save hardly any padding.
WAITING_RECORDS = 1 << 15
WAITING_TOKENS = 1 << 22
WAITING_SAMPLES = 64  # of tokens, if that is more


def best_fit(sizes: list[int], length: int, room: int) -> list[list[int]]:
    """The records of each sample, by their indices. The first sample is one that has only `room` left.

    From the longest down, each goes where it leaves the least room. The samples then follow the order of the
    records as far as they can, but the emptiest is last, since later records may still fill it.
    """
    samples: list[list[int]] = [[]]
    rooms = [(room, 0)]  # rising, each with its sample
    for index in sorted(range(len(sizes)), key=lambda each: -sizes[each]):
        tightest = bisect.bisect_left(rooms, (sizes[index], 0))
        left, sample = rooms.pop(tightest) if tightest < len(rooms) else (length, len(samples))
        if sample == len(samples):
            samples.append([])
        samples[sample].append(index)
        bisect.insort(rooms, (left - sizes[index], sample))
    emptiest = next((sample for _, sample in reversed(rooms) if sample), 0)
    order = sorted(range(1, len(samples)), key=lambda sample: (sample == emptiest, min(samples[sample])))
    return [sorted(samples[sample]) for sample in [0, *order]]


class Packer:
    """A text that is longer than a sample runs on into the next, so it needs no padding and does not wait."""

    def __init__(self, output: Output, length: int) -> None:
        self._output, self._length = output, length
        self._waiting: list[list[tuple[Any, Any]]] = []  # each record's pieces
        self._sizes: list[int] = []
        self._tokens = 0
        self._pieces: list[tuple[Any, Any]] = []  # of the present record, as long as it may fit a sample
        self._size = 0

    def add(self, ids: Any, is_target: Any, is_open: bool) -> None:
        """Adds a record, or a piece of one, which `is_open` unless it is the last."""
        if self._size > self._length:
            self._output.write(ids, is_target)
        else:
            self._pieces.append((ids.copy(), is_target.copy()))  # or it would keep its whole batch in memory
            self._size += len(ids)
            if self._size > self._length:
                self._write(self._pieces)
            elif not is_open:
                self._wait()
        if not is_open:
            self._pieces, self._size = [], 0

    def finish(self) -> None:
        self._flush()
        self._output.pad(
            (1 - self._output.size) % self._length
        )  # a sample ends with the next one's first token

    def _wait(self) -> None:
        self._waiting.append(self._pieces)
        self._sizes.append(self._size)
        self._tokens += self._size
        if len(self._sizes) >= WAITING_RECORDS or self._tokens >= max(
            WAITING_TOKENS, WAITING_SAMPLES * self._length
        ):
            self._flush()

    def _flush(self) -> None:
        for number, sample in enumerate(best_fit(self._sizes, self._length, self._room())):
            if number > 0:
                self._output.pad(self._room())
            for index in sample:
                self._write(self._waiting[index])
        self._waiting, self._sizes, self._tokens = [], [], 0

    def _write(self, pieces: list[tuple[Any, Any]]) -> None:
        self._output.start_record()
        pieces[0][1][0] = False  # it would be predicted from another record
        for ids, is_target in pieces:
            self._output.write(ids, is_target)

    def _room(self) -> int:
        return -self._output.size % self._length
