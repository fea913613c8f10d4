"""What the user is told: an error ends the run, and findings are printed after it."""

from collections import Counter
from collections.abc import Callable

MOST_FINDINGS = 30

Report = Callable[[str], None]
"""Takes a sentence about the present record."""


class InputError(Exception):
    """Its message names the cause and the remedy."""


class Findings:
    """Counts the records that each sentence holds for, and remembers the first."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._counts: Counter[str] = Counter()

    def about(self, place: str) -> Report:
        said: set[str] = set()

        def report(sentence: str) -> None:
            if sentence not in said:
                said.add(sentence)
                self._first.setdefault(sentence, place)
                self._counts[sentence] += 1

        return report

    def lines(self) -> list[str]:
        lines = []
        for sentence, count in self._counts.most_common(MOST_FINDINGS):
            others = f" and {count_of(count - 1, 'more record')}" if count > 1 else ""
            lines.append(f"{self._first[sentence]}{others}: {sentence}")
        if len(self._counts) > MOST_FINDINGS:
            lines.append(f"{count_of(len(self._counts) - MOST_FINDINGS, 'rarer warning')} not shown")
        return lines


def count_of(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"
