"""Deals records to training and to validation, before they are packed."""

from typing import Any

from .packing import Packer


class Dealer:
    """Holds out about that share of the tokens, evenly spread.

    All parts of a chat go to one side, since the later ones repeat the earlier answers. Of a text that is
    longer than a sample, stretches of that length are held out.
    """

    def __init__(self, trained: Packer, held: Packer, fraction: float, length: int) -> None:
        self._trained, self._held, self._fraction, self._length = trained, held, fraction, length
        self._seen_tokens = self._held_tokens = 0
        self._holds_record = self._is_in_text = self._is_stretch_open = False

    def add(self, ids: Any, is_target: Any, is_open: bool, is_later_part: bool) -> None:
        if not (is_open or self._is_in_text or len(ids) > self._length):
            self._holds_record = self._holds_record if is_later_part else self._is_due()
            self._give(self._holds_record, ids, is_target, False)
            return
        for start in range(0, len(ids), self._length):
            holds = self._is_due()
            if holds:
                self._end_stretch(ids, is_target)
            self._give(
                holds, ids[start : start + self._length], is_target[start : start + self._length], not holds
            )
            self._is_stretch_open = not holds
        if not is_open:
            self._end_stretch(ids, is_target)
        self._is_in_text = is_open

    def _is_due(self) -> bool:
        return self._held_tokens < self._fraction * self._seen_tokens

    def _give(self, holds: bool, ids: Any, is_target: Any, is_open: bool) -> None:
        (self._held if holds else self._trained).add(ids, is_target, is_open)
        self._seen_tokens += len(ids)
        self._held_tokens += holds * len(ids)

    def _end_stretch(self, ids: Any, is_target: Any) -> None:
        if self._is_stretch_open:
            self._trained.add(ids[:0], is_target[:0], False)
        self._is_stretch_open = False
