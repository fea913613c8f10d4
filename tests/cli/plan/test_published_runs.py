"""`./dev bench planner --runs FILE`, on made-up runs."""

import re

import pytest

from bench import planner

HEADER = (
    "model,nodes,dp,tp,pp,micro_batch_seqs,zero_stage,layers,hidden_size,heads,kv_heads,mlp_size,vocab_size,"
    "tied_embeddings,seq_len_tokens,global_batch_seqs,tokens_per_s_per_gpu,gpu_memory_gib\n"
)


def row(micro_batch=1, pipeline=1, speed=1000):
    return f"toy,1,{8 // pipeline},1,{pipeline},{micro_batch},0,4,512,8,8,1024,1000,0,128,512,{speed},2\n"


def test_the_split_stays_as_it_was_fitted_and_a_refused_run_counts(tmp_path, capsys):
    file = tmp_path / "runs.csv"
    file.write_text(HEADER + "".join(row(2**power) for power in range(6)) + row(pipeline=8))
    assert planner.score_published_runs(file) == 0
    printed = capsys.readouterr().out
    assert re.findall(r"fit: (\d+) runs", printed) == ["2", "5"]
    assert printed.count("Counted as 100% off") == 1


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
        planner.score_published_runs(file)
