"""What the user is told: an error ends the run, and findings are printed after it."""

from collections.abc import Callable
from typing import Any

MOST_FINDINGS = 30
INSTALL = "Install it with: pip install transformers jinja2 pyarrow"

Report = Callable[[str], None]
"""Takes a sentence about the present record."""


Working = Callable[[str, int, int], None]
"""Takes what is being done, how much of it is done, and how much there is. It starts with nothing done."""


def ignore_progress(doing: str, done: int, total: int) -> None:
    pass


class Transient(Exception):
    """No fault of the input, so another attempt may succeed."""


class InputError(Exception):
    """Its message names the cause and the remedy."""


class Findings:
    """Counts the records that each sentence holds for, and remembers the first."""

    def __init__(self, found: dict[str, list[Any]] | None = None) -> None:
        self.found = found or {}  # for each sentence, the first place, the last place and the count

    def about(self, place: str) -> Report:
        return lambda sentence: self._note(sentence, place, place, 1)

    def add(self, later: "Findings") -> None:
        for sentence, (first, last, count) in later.found.items():
            self._note(sentence, first, last, count)

    def _note(self, sentence: str, first: str, last: str, count: int) -> None:
        known = self.found.setdefault(sentence, [first, None, 0])
        known[1:] = last, known[2] + count - (known[1] == first)  # a record counts once

    def lines(self) -> list[str]:
        lines = []
        for sentence, (first, _, count) in sorted(self.found.items(), key=lambda each: -each[1][2])[
            :MOST_FINDINGS
        ]:
            others = f" and {count_of(count - 1, 'more record')}" if count > 1 else ""
            lines.append(f"{first}{others}: {sentence}")
        if len(self.found) > MOST_FINDINGS:
            lines.append(f"{count_of(len(self.found) - MOST_FINDINGS, 'rarer warning')} not shown")
        return lines


def count_of(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"
