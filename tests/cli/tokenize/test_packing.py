"""Where records lie in the samples, and the files that say so."""

import json
import os
import signal
import subprocess

import numpy as np
import pytest
from deepscale_tokenize.batches import whole_answers
from deepscale_tokenize.encoding import Tokens
from deepscale_tokenize.output import spread
from deepscale_tokenize.problems import InputError
from support.tokenizing import CORPUS, chat, template


def text(size):
    """Of that many tokens, with its end token."""
    return {"text": "#" * (size - 1)}


@pytest.mark.parametrize(
    ("sizes", "starts", "samples"),
    [
        ([3, 5, 2], [0, 3, 8], 2),
        ([3, 6], [0, 8], 2),
        ([8, 8], [0, 8], 2),
        ([3, 10, 3], [0, 10, 13], 2),
        ([9], [0], 1),
    ],
)
def test_only_a_text_that_is_longer_than_a_sample_is_split(bench, sizes, starts, samples):
    data = bench.records(*map(text, sizes), length=8)
    targets = sum(sizes) - len(sizes)
    assert (data.starts, len(data.tokens), sum(data.mask)) == (starts, samples * 8 + 1, targets)
    share = targets / (samples * 8)
    assert data.summary.endswith(
        f"{len(sizes)} records in {samples} samples of 8 tokens, {share:.0%} targets"
    )


@pytest.mark.parametrize(
    ("length", "kept", "ends"), [(9, 9, [4, 8]), (8, 8, [4, 8]), (7, 4, [4]), (3, 0, [])]
)
def test_a_record_is_cut_only_after_an_answer(length, kept, ends):
    fitting = whole_answers(Tokens([7] * 9, [True] * 9, [4, 8]), length)
    assert (len(fitting.ids), len(fitting.is_target), fitting.ends) == (kept, kept, ends)


def test_answers_that_do_not_fit_are_counted_and_never_halved(bench):
    records = [chat("Who?", "Ann.", "When?", "#" * 50), {"prompt": "#", "completion": "#" * 99}]
    data = bench.records(*records, length=60)
    assert data.records() == ["<open>user:Who?<close>\n<open>assistant:«Ann.<close>»"]
    assert ": 1 records" in data.summary and data.description["endTokens"] == [3]
    partly, wholly, advice = data.warnings.splitlines()
    assert partly == "a.jsonl:1: is longer than 60 tokens, and keeps only the answers that fit whole"
    assert wholly == "a.jsonl:2: is longer than 60 tokens, and is left out"
    assert advice.startswith("2 answers did not fit")
    enough = int(advice.split()[-4])
    assert not bench.records(*records, length=enough).warnings
    assert bench.records(*records, length=enough - 1).warnings
    with pytest.raises(InputError, match="no token would be a target.*--sequence-length 101 would"):
        bench.records(records[1], length=60)


def test_the_three_files_hold_one_description(bench):
    data = bench.records({"text": CORPUS}, chat("Who?", "Ann."))
    assert data.description == {
        "version": 2,
        "id": data.description["id"],
        "sequenceLength": 256,
        "tokenizer": "model",
        "tokens": {str(token): bench.tokenizer.id_to_token(token) for token in data.tokens},
        "endTokens": [1, 3],
        "chatTemplate": template(),
        "counts": data.description["counts"],
        "preview": data.description["preview"],
    }
    assert json.loads((bench.folder / "out.packing.json").read_text()) == data.description
    for name, types in (("out.npy", ["<u2", "|u1", "<u8"]), ("out.mask.npy", ["|u1", "|u1"])):
        with (bench.folder / name).open("rb") as file:
            arrays = [np.load(file) for _ in types]
            assert not file.read()
        assert [array.dtype.str for array in arrays] == types
        assert json.loads(arrays[1].tobytes()) == data.description


def test_the_id_follows_the_tokens_and_the_mask(bench):
    records = [{"prompt": "#", "completion": "##"}, {"prompt": "##", "completion": "#"}, {"text": "#%#"}]
    described = [bench.records(record).description for record in [*records, records[0]]]
    assert len({each["id"] for each in described}) == 3 and described[0] == described[-1]
    assert "chatTemplate" not in described[0]


def test_the_listed_tokens_are_spread_over_all():
    assert (spread([1, 2], 3), spread(list(range(101)), 3)) == ([1, 2], [0, 50, 100])


@pytest.mark.parametrize("length", [1, 2_000_000_000])
def test_an_impossible_length_is_refused(bench, length):
    with pytest.raises(InputError, match="--sequence-length must be between"):
        bench.records(text(2), length=length)


def test_a_run_that_is_stopped_leaves_only_the_earlier_output(bench):
    bench.output.write_text("earlier")
    os.mkfifo(bench.folder / "pipe")
    command = ["deepscale", "tokenize", "pipe", "--model=model", "--sequence-length=8", "-o", "out.npy"]
    with subprocess.Popen(command, cwd=bench.folder) as run, (bench.folder / "pipe").open("w"):
        assert len(list(bench.folder.glob("*out*"))) == 4
        run.terminate()
        assert run.wait() == 128 + signal.SIGTERM
    assert [path.read_text() for path in bench.folder.glob("*out*")] == ["earlier"]
