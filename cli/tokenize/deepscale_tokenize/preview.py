"""Shows a sample as a person can check it."""

import itertools

from .problems import count_of
from .vocabulary import Vocabulary

MOST_RECORDS = 3
MOST_STRETCHES = 8  # of a record, each all targets or all context
LONGEST_STRETCH = 400  # characters

Shown = list[tuple[int, int]]  # a record's tokens, each with whether it is a target


def lines(records: list[Shown], vocabulary: Vocabulary) -> list[str]:
    shown = [f"  {_marked(record, vocabulary)}" for record in records[:MOST_RECORDS]]
    if len(records) > MOST_RECORDS:
        shown.append(f"  and {count_of(len(records) - MOST_RECORDS, 'more record')}")
    return ["the records of the first sample, with their «targets» marked:", *shown]


def _marked(record: Shown, vocabulary: Vocabulary) -> str:
    ids, text, done, stop = [token for token, _ in record], "", 0, 0
    for is_target, stretch in itertools.islice(
        itertools.groupby(record, lambda each: each[1]), MOST_STRETCHES
    ):
        stop += len(list(stretch))
        so_far = vocabulary.decode(ids[:stop])  # a stretch alone might lose its first space
        piece, done = so_far[done:], len(so_far)
        if len(piece) > LONGEST_STRETCH:
            piece = f"{piece[: LONGEST_STRETCH // 2]} [...] {piece[-LONGEST_STRETCH // 2 :]}"
        text += f"«{piece}»" if is_target else piece
    text += " [...]" if stop < len(ids) else ""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
