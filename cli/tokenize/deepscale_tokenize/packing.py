"""Lays records into samples.

Sample i has the inputs [i * length, (i + 1) * length), and each input's target is the token after it.
"""

import itertools
from collections.abc import Iterator

from .encoding import Tokens
from .output import Output


def whole_answers(tokens: Tokens, length: int) -> Tokens:
    """As much as fits a sample without cutting an answer, which may be nothing."""
    if len(tokens.ids) <= length:
        return tokens
    ends = [end for end in tokens.ends if end <= length]
    stop = max(ends, default=0)
    return Tokens(tokens.ids[:stop], tokens.is_target[:stop], ends)


class Packer:
    def __init__(self, output: Output, length: int, padding: int) -> None:
        self._output, self._length, self._padding = output, length, padding
        self.end_tokens: set[int] = set()

    def add(self, parts: Iterator[Tokens]) -> bool:
        """Adds one record, if it has tokens. One that is longer than a sample runs on into the next."""
        first, size = [], 0
        while size <= self._length and (part := next(parts, None)):
            first.append(part)
            size += len(part.ids)
        if size == 0:
            return False
        if self._room() < size <= self._length:
            self._pad(self._room())
        self._output.start_record()
        next(part for part in first if part.ids).is_target[0] = False  # it would be predicted from another
        for part in itertools.chain(first, parts):
            self._output.write(part.ids, part.is_target)
            self.end_tokens.update(part.ids[end - 1] for end in part.ends)
        return True

    def finish(self) -> None:
        self._pad((1 - self._output.size) % self._length)  # a sample ends with the first token of the next

    def _room(self) -> int:
        return -self._output.size % self._length

    def _pad(self, count: int) -> None:
        self._output.write([self._padding] * count, [False] * count)
