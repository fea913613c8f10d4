"""The same records give the same tokens in every kind of file."""

import csv
import gzip
import io
import json
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from deepscale_tokenize import files, inputs, tables
from deepscale_tokenize.problems import InputError
from support.tokenizing import chat, template
from support.tuning import write_lines

PAIRS = [
    {"prompt": 'Say "rye", twice;\nplease', "completion": " rye, rye"},
    {"prompt": "2024-01-02", "completion": "0430"},
    {"prompt": "", "completion": "café\tNA"},
] * 3
CALLING = "{{ tools | tojson }}" + template("{{ m.content }}{{ m.tool_calls | tojson if m.tool_calls }}")


def lines(records):
    return "".join(json.dumps(each) + "\n" for each in records).encode()


def table(records, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]), **dialect)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()


def columns(records):
    return pa.Table.from_struct_array(pa.array(records))


def parquet(records):
    pyarrow.parquet.write_table(columns(records), sink := io.BytesIO(), row_group_size=4)
    return sink.getvalue()


def arrow(records, opener=pa.ipc.new_stream):
    with opener(sink := io.BytesIO(), columns(records).schema) as writer:
        writer.write(columns(records))
    return sink.getvalue()


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


SAVED = {
    "array.json": json.dumps(PAIRS).encode(),
    "array.txt": json.dumps(PAIRS, indent=2).encode("utf-16"),
    "objects.json": "\n".join(json.dumps(each, indent=1) for each in PAIRS).encode(),
    "a.csv": table(PAIRS),
    "excel.csv": b"\xef\xbb\xbfsep=;\r\n"
    + table(PAIRS, delimiter=";").replace(b"prompt", b"Prompt ")
    + b";\r\n",
    "joined.csv": table(PAIRS[:4]) + table(PAIRS[4:]),
    "a.tsv": table(PAIRS, delimiter="\t"),
    "table.txt": table(PAIRS, quoting=csv.QUOTE_ALL),
    "a.parquet": parquet(PAIRS),
    "stream.arrow": arrow(PAIRS),
    "file.arrow": arrow(PAIRS, pa.ipc.new_file),
    "a.jsonl.gz": gzip.compress(lines(PAIRS[:4])) + gzip.compress(lines(PAIRS[4:])),
    "a.csv.zst": zstd(table(PAIRS)),
    "a.parquet.gz": gzip.compress(parquet(PAIRS)),
    "nameless": zstd(json.dumps(PAIRS).encode()),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_kind_of_file_gives_the_tokens_of_json_lines(bench, monkeypatch, name):
    wanted = bench.records(*PAIRS)
    assert wanted.records()[1] == "2024-01-02«0430</s>»"
    assert bench.file(name, SAVED[name]) == wanted
    monkeypatch.setattr(inputs, "BLOCK", 32)
    assert bench.file(name, SAVED[name]) == wanted


@pytest.mark.parametrize("saved", [parquet, arrow])
def test_the_nulls_that_a_struct_adds_are_no_fields(bench, saved):
    def calling(name, **arguments):
        tools = [{"name": name, "parameters": {key: {"type": "string"} for key in arguments}}]
        call = {"function": {"name": name, "arguments": arguments}}
        return chat("Who?", {"content": "", "tool_calls": [call]}, tools=tools)

    records = [
        calling("weigh", sack="rye"),
        calling("bake", oven="old"),
        chat("Who?", "Ann."),
        {"text": "rye"},
    ]
    wanted = bench.model(chat_template=CALLING).records(*records, length=512)
    assert '"arguments": {"oven": "old"}' in wanted.records()[1]
    assert bench.file("a", saved(records), length=512) == wanted


def test_json_in_a_column_is_parsed(bench):
    record = chat("Who?", "Ann.")
    wanted, as_text = bench.records(record), [{"messages": json.dumps(record["messages"])}]
    assert bench.file("a.csv", table(as_text)) == bench.file("a.parquet", parquet(as_text)) == wanted
    messages = pa.array([json.dumps(each) for each in record["messages"]], pa.json_())
    pyarrow.parquet.write_table(
        pa.table({"messages": pa.ListArray.from_arrays([0, 2], messages)}), bench.folder / "b"
    )
    assert bench.run(bench.folder / "b") == wanted


def test_a_space_after_the_delimiter_is_no_part_of_a_cell_if_the_header_has_one(bench):
    assert bench.file("a.csv", b'prompt, completion\nRye:, "yes, yes"\n').records() == ["Rye:«yes, yes</s>»"]


def test_a_tables_flags_count_and_its_title_is_reported(bench):
    data = bench.file("a.csv", b"Mill export\n\n,text,train,note\n0,a b,TRUE,\n1,c d,0,\n2,,1,\n")
    assert data.records() == ["a« b</s>»"]
    assert "a.csv:1: is above the table's header" in data.warnings and "a.csv:5: is left out" in data.warnings
    assert data.description["counts"].startswith("3 records read, 0 cut, 2 left out")


@pytest.mark.parametrize(
    ("start", "is_table"),
    [
        ('ask,reply\nWho?,Ann.\nWhen?,"Now, or later"\n', True),
        ("source\ttarget\nrye\tRoggen\nmill\tMühle\n", True),
        (",ask;x\n", False),
        ("Once, upon, a time\nthere, was, a mill\nby, a, river\n", False),
        ("ask,reply\nThe mill, which is old, grinds.\nIt stands.\n", False),
        ("Chapter 1\n\tThe mill\n\tThe baker\n", False),
    ],
)
def test_a_table_is_told_from_prose_whatever_its_columns_are_called(start, is_table):
    assert tables.is_table(start) == is_table


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", b'[{"text": "a"},\n {"text": 1}]', ':2, record 2: needs "text"'),
        ("a.json", b'[{"text": "a"},\n {"text":\n "b" "c"}]', ":3, record 2: is not JSON"),
        ("a.json", b'[{"text": "a"},\n', ":2: ends inside its array, after record 1"),
        ("a.json", b'[{"text": "a"}, {"text": "b', ":1, record 2: is not JSON .Unterminated"),
        ("a.json", b"[]", ": has no records"),
        ("a.csv", b'prompt,completion\na,b\nc,"d\ne,f\n', ":3: has a stray quote"),
        ("a.csv", b'prompt,completion\n"a\nb",c\nd,e,f\n', ":4: has 3 cells, and the header has 2"),
        ("a.csv", b"text,Text\na,b\n", ':1: the column "text" is given twice'),
        ("a.txt", b"ask,reply\na,b\nc,d\n", ":1: is a table, whose header needs .* 'ask,reply'"),
        ("a.parquet", parquet([{"text": "a"}] * 5 + [{"id": 6}]), ', row 6: needs "text".* It has "id"'),
        ("a.parquet", parquet(PAIRS)[:-9], ": cannot be read as Parquet"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\n", ": is only a pointer of Git LFS"),
        ("a.parquet", b"<html>", ": is neither Parquet nor Arrow"),
        ("a.arrow", arrow(PAIRS)[:-40], ": cannot be read as an Arrow stream"),
        ("a.jsonl.gz", gzip.compress(lines(PAIRS))[:-12], ": cannot be read as gzip"),
        ("a.jsonl.zst", zstd(lines(PAIRS))[:-12], ": cannot be read as zstd"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_file_and_record(bench, name, content, message):
    with pytest.raises(InputError, match=name + message):
        bench.file(name, content)


def test_a_folder_or_a_glob_gives_its_data_in_natural_order(bench):
    folder = bench.folder / "data"
    for name in (
        "part-10.jsonl",
        "part-2.jsonl",
        "more/test.jsonl",
        ".old.jsonl",
        "state.json",
        "README.md",
        "a.py",
    ):
        write_lines(folder / name, [{"text": f"# {name}"}])
    data = bench.run(folder)
    assert data.records() == [
        f"#« {name}</s>»" for name in ("more/test.jsonl", "part-2.jsonl", "part-10.jsonl")
    ]
    assert "data/a.py: is not read" in data.warnings and "test.jsonl: is learned too" in data.warnings
    assert bench.run(folder / "**/*.jsonl").tokens == data.tokens
    held_out = frozenset([(folder / "more/test.jsonl").resolve()])
    assert [file.name for file in files.find(folder, held_out).files] == ["part-2.jsonl", "part-10.jsonl"]
    with pytest.raises(FileNotFoundError):
        bench.run(folder / "*.csv")
    (folder / "part-2.npy").touch()
    assert bench.run(folder) == data
    (folder / "train.bin").touch()
    with pytest.raises(InputError, match="has tokens .*train.bin. beside texts"):
        bench.run(folder)


def test_standard_input_may_be_parquet_and_the_command_shows_a_sample(bench):
    wanted = bench.records(*PAIRS).tokens
    command = ["deepscale", "tokenize", "-", "--model=model", "--sequence-length=256", "-o", "piped.npy"]
    done = subprocess.run(command, cwd=bench.folder, input=parquet(PAIRS), capture_output=True, check=True)
    assert np.load(bench.folder / "piped.npy").tolist() == wanted
    assert (
        "\n  <s>«café\\tNA</s>»\n  and 6 more records\n9 records read, 0 cut, 0 left out"
        in done.stderr.decode()
    )
