"""`./dev bench planner --runs FILE`, on made-up runs."""

import re

import pytest

from bench import _published_runs

HEADER = (
    "model,nodes,dp,tp,pp,micro_batch_seqs,zero_stage,layers,hidden_size,heads,kv_heads,mlp_size,vocab_size,"
    "tied_embeddings,seq_len_tokens,global_batch_seqs,tokens_per_s_per_gpu,gpu_memory_gib\n"
)


def row(micro_batch=1, pipeline=1, speed=1000):
    return f"toy,1,{8 // pipeline},1,{pipeline},{micro_batch},0,4,512,8,8,1024,1000,0,128,512,{speed},2\n"


def test_a_fit_finds_the_fastest_of_runs_that_it_has_not_seen_and_a_refused_run_counts(tmp_path, capsys):
    file = tmp_path / "runs.csv"
    rows = [row(2**power, speed=10_000 * 2**power) for power in range(6)]
    file.write_text(HEADER + "".join(rows) + row(pipeline=8))
    assert _published_runs.score(file) == 0
    printed = capsys.readouterr().out
    assert "has 1.000 of the best speed" in printed
    assert re.search(r"throughput +median error +\d\.\d%; 14% are over 50% off", printed)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "cannot read"),
        (HEADER, "has no runs"),
        (HEADER.replace("kv_heads", "kv") + row(), "no column 'kv_heads'"),
        (HEADER + row(speed=0), "runs.csv:2: the speed"),
        (HEADER + "toy,1\n", "runs.csv:2:"),
    ],
)
def test_a_faulty_table_is_refused_by_name(tmp_path, text, complaint):
    file = tmp_path / "runs.csv"
    if text:
        file.write_text(text)
    with pytest.raises(SystemExit, match=complaint):
        _published_runs.score(file)
