"""Texts and completions: their tokens, however the tokenizer is described and the file is saved."""

import json
import random
import subprocess
from pathlib import Path

import pytest
from deepscale_tokenize import inputs, json_records, vocabulary
from deepscale_tokenize.problems import InputError
from support.tokenizing import CORPUS, rules
from tokenizers import pre_tokenizers

KINDS = ["bytes", "prepend", "metaspace"]


def test_tokenizer_json_counts_and_not_the_class_that_is_named_beside_it(bench):
    data = bench.model(tokenizer_class="LlamaTokenizerFast").records({"text": CORPUS})
    wanted = [*bench.tokenizer.encode(CORPUS).ids, 1]
    assert data.tokens[: len(wanted)] == wanted
    assert (
        '"tokenizer_class"' in data.warnings
        and data.description["tokenizerClass"] == "PreTrainedTokenizerFast"
    )


def test_a_folder_may_have_a_vocabulary_and_merges_instead(bench):
    bench.model(tokenizer_class="GPT2Tokenizer", add_bos_token=True).tokenizer.model.save(
        f"{bench.folder}/model"
    )
    (bench.folder / "model/tokenizer.json").unlink()
    assert bench.records({"text": "The mill"}).records() == ["<s>«The mill</s>»"]


def test_a_tokenizer_that_loses_spaces_is_refused_and_lost_characters_are_reported(bench):
    assert "such as 'é'" in bench.model(rules("metaspace")).records({"text": "The café"}).warnings
    broken = rules()
    broken.pre_tokenizer = pre_tokenizers.Metaspace()
    with pytest.raises(InputError, match="loses spaces"):
        bench.model(broken).records({"text": "The mill"})


def test_truncation_and_padding_in_tokenizer_json_do_not_apply(bench):
    tokenizer = rules()
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=90)
    assert bench.model(tokenizer).records({"text": "A mill grinds"}).records() == ["A« mill grinds</s>»"]


@pytest.mark.parametrize(
    ("frame", "record", "wanted"),
    [
        ("<s> $A", {"text": "rye"}, "<s>«rye</s>»"),
        ("<s> $A </s>", {"text": "rye"}, "<s>«rye</s>»"),
        ("<s> $A", {"text": "<s>rye</s>\n"}, "<s>«rye</s>»"),
        ("<s> $A </s>", {"prompt": "Rye:", "completion": " yes"}, "<s>Rye:« yes</s>»"),
        ("<s> $A", {"prompt": "<s>Rye:", "completion": " yes</s>"}, "<s>Rye:« yes</s>»"),
        (None, {"prompt": "Rye: ", "completion": "yes"}, "Rye: «yes</s>»"),
        (None, {"prompt": "The ba", "completion": "ker"}, "The ba«ker</s>»"),
        (None, {"prompt": "", "completion": "yes"}, "<s>«yes</s>»"),
    ],
)
def test_a_record_is_begun_and_ended_once_and_its_completion_is_whole(bench, frame, record, wanted):
    data = bench.model(rules(frame=frame)).records(record)
    assert (data.records(), data.warnings) == ([wanted], "")


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize(("prompt", "completion"), [("Rye:", " yes"), ("The ba", "ker"), ("Rye: ", "yes")])
def test_a_completion_gets_no_space_of_its_own(bench, kind, prompt, completion):
    data = bench.model(rules(kind)).records({"prompt": prompt, "completion": completion})
    assert data.records() == [f" {prompt}«{completion}</s>»"]


def test_a_completion_is_not_ended_halfway(bench):
    data = bench.records({"prompt": "Rye:", "completion": "<s>no</s> yes"})
    targets = [token for token, is_target in zip(data.tokens, data.mask, strict=True) if is_target]
    assert data.records() == ["Rye:«<s>no</s> yes</s>»"] and targets.count(1) == 1


def test_a_model_without_a_tokenizer_is_refused_with_the_remedy(bench):
    with pytest.raises(InputError, match="is no folder"):
        vocabulary.load(f"{bench.folder}/missing")
    with pytest.raises(InputError, match="Download tokenizer.json"):
        vocabulary.load(str(bench.folder))


def test_special_tokens_in_a_text_and_empty_texts_are_reported(bench):
    data = bench.records({"text": "a</s>b"}, {"text": " "})
    assert data.tokens[1] == 1 and ": 1 records" in data.summary
    assert "a.jsonl:1: the text holds </s>" in data.warnings and "a.jsonl:2: is left out" in data.warnings


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("length", [64, 20_000])
def test_a_texts_tokens_and_place_do_not_depend_on_how_it_is_cut(bench, monkeypatch, kind, length):
    pieces = [*CORPUS.split(" "), " ", " ", " ", "\n", "<wave>", "1215" * 200]
    text = "".join(random.Random(0).choices(pieces, k=400)) + "end"
    (bench.folder / "a.txt").write_text("The mill grinds rye. " * 300)
    (bench.folder / "b.txt").write_text(text)
    bench.model(rules(kind, "<s> $A"))
    whole = bench.run(bench.folder / "a.txt", bench.folder / "b.txt", length=length)
    monkeypatch.setattr(inputs, "BLOCK", 100)
    monkeypatch.setattr(vocabulary, "PART", 300)
    assert len(list(vocabulary.load(f"{bench.folder}/model")[1].parts([text]))) > 5
    assert bench.run(bench.folder / "a.txt", bench.folder / "b.txt", length=length) == whole
    wanted = [*bench.tokenizer.encode(text).ids, 1]
    assert whole.tokens[whole.starts[1] :][: len(wanted)] == wanted


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
@pytest.mark.parametrize(("name", "text"), [("a.txt", CORPUS + "é"), ("a.jsonl", '{"text": "café"}\n\n' * 2)])
def test_nor_on_how_it_was_saved(bench, name, text, encoding, line_end):
    assert bench.file(name, text.replace("\n", line_end).encode(encoding)) == bench.file(name, text.encode())


@pytest.mark.parametrize("name", ["a.json", "a.ndjson", "a.JSONL", "a.txt"])
@pytest.mark.parametrize("start", ["", "\n", "# exported\n"])
def test_json_lines_are_records_under_any_name(bench, name, start):
    data = bench.file(name, (start + '{"text": "a b"}\n\ufeff{"text": "c d"}').encode())
    assert data.records() == ["a« b</s>»", "c« d</s>»"]


@pytest.mark.parametrize("start", ["Yes, answer me\n", '# Config\n{"port": 1}\n', "[1] A note\n", "text\n"])
def test_prose_is_not_taken_for_a_format(start):
    assert inputs.format_of(Path("a.txt"), start) == "text"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "rye"}\n{"text": ', ":2: is not JSON"),
        ("a.jsonl", b'# a\n // b\n{"question": "rye"}', ':3: needs "text".* It has "question"'),
        ("a.jsonl", b'{"messages": [{"from": "human"}]}', ':1: each message needs a "role"'),
        ("a.jsonl", b'{"prompt": "a", "completion": 1}', ":1: .* must both be text"),
        ("a.jsonl", b'{"text": "a", "text": "b"}', ':1: "text" is given twice'),
        ("a.jsonl", b'{"text": "\\ud83d"}', ":1: .* half of a character"),
        ("a.jsonl", b'{"text": "rye"}\r\n{"text": "\xe9"}', ":2: is not UTF-8"),
        ("a.jsonl", "{}".encode("utf-16")[:-1], ": is damaged utf-16"),
        ("a.jsonl", b"", ": has no records"),
        ("a.txt", b'["Who?", "Ann."]\n', ": holds YAML or lists"),
        ("a.CSV", b"rye\n", ":1: is a table"),
        ("a.tsv", b"a\tb\n", ":1: is a table"),
        ("a.txt", "rye".encode("utf-16-le"), ": is neither text nor JSON Lines"),
        ("a.gz", b"\x1f\x8b\x08\0", ": cannot be read as gzip"),
        pytest.param("a.jsonl", b"[" * 1_000_000, ":1: is not JSON .nested too deeply", id="deep"),
    ],
)
def test_bad_input_is_named_and_earlier_output_stays(bench, name, content, message):
    bench.output.write_text("earlier")
    with pytest.raises(InputError, match=name + message):
        bench.file(name, content)
    assert [path.read_text() for path in bench.folder.glob("*out*")] == ["earlier"]


@pytest.mark.parametrize("start", [b'{"text": "rye"}\n', b'[{"text": "rye"},\n'])
def test_a_record_without_end_is_refused(bench, monkeypatch, start):
    monkeypatch.setattr(json_records, "LONGEST_RECORD", 600_000)
    with pytest.raises(InputError, match="a.json:2.*: is longer than 600,000 characters"):
        bench.file("a.json", start + b'{"text": "' + b"y" * 2_000_000)


def test_a_pipe_gives_what_a_file_does(bench):
    wanted = bench.file(
        "a.jsonl", (json.dumps({"prompt": "Rye:", "completion": " yes"}) + "\n").encode() * 999
    )
    with subprocess.Popen(["cat", bench.folder / "a.jsonl"], stdout=subprocess.PIPE) as cat:
        assert bench.run(Path(f"/dev/fd/{cat.stdout.fileno()}")) == wanted
