"""What a validation fraction holds out is never also trained on."""

import numpy as np
import pytest
from deepscale_tokenize.holding_out import Dealer


class Side:
    def __init__(self):
        self.records, self._is_open = [], False

    def add(self, ids, _, is_open):
        if not self._is_open:
            self.records.append([])
        self.records[-1] += ids.tolist()
        self._is_open = is_open


def deal(pieces):
    trained, held = Side(), Side()
    dealer = Dealer(trained, held, 0.1, length=10)
    for ids, is_open, is_later_part in pieces:
        dealer.add(np.array(ids), np.ones(len(ids), bool), is_open, is_later_part)
    return trained.records, held.records


def test_the_parts_of_a_chat_stay_together():
    trained, held = deal(([chat] * (3 + part), False, part > 0) for chat in range(200) for part in range(3))
    assert {record[0] for record in trained}.isdisjoint(record[0] for record in held)
    assert (len(trained), len(held)) == pytest.approx((540, 60), abs=3)


def test_a_long_text_gives_stretches_and_is_not_joined_across_them():
    trained, held = deal((range(start, start + 250), start < 750, False) for start in range(0, 1000, 250))
    assert sorted(token for record in trained + held for token in record) == list(range(1000))
    assert all(record == list(range(record[0], record[-1] + 1)) for record in trained + held)
    assert list(map(len, held)) == [10] * 10
