"""ShareGPT's and Alpaca's records are the chats that they stand for."""

import json

import pytest
from deepscale_tokenize.problems import InputError
from support.tokenizing import chat, template

CALL = {"name": "weigh", "arguments": {"sack": 3}}


def shared(*turns, **fields):
    return {"conversations": [{"from": speaker, "value": value} for speaker, value in turns]} | fields


@pytest.mark.parametrize(
    ("record", "wanted"),
    [
        (shared(("human", "Who?"), ("gpt", "Ann.")), chat("Who?", "Ann.")),
        (
            shared(("system", "Hush."), ("User", "Who?"), ("assistant", "Ann.")),
            chat("Who?", "Ann.", system="Hush."),
        ),
        (
            shared(
                ("human", "Who?"), ("function_call", json.dumps(CALL)), ("observation", "9"), ("gpt", "Nine.")
            ),
            chat("Who?", {"tool_calls": [CALL]}, {"role": "tool", "content": "9"}, "Nine."),
        ),
        ({"conversations": chat("Who?", "Ann.")["messages"], "tools": ""}, chat("Who?", "Ann.")),
        ({"instruction": "Who?", "input": "", "output": "Ann.", "system": ""}, chat("Who?", "Ann.")),
        (
            {"instruction": "Name it.", "input": "A grain", "output": "Rye"},
            chat("Name it.\n\nA grain", "Rye"),
        ),
        (
            {"instruction": "When?", "output": "Now.", "history": [["Who?", "Ann."]], "system": "Hush."},
            chat("Who?", "Ann.", "When?", "Now.", system="Hush."),
        ),
    ],
)
def test_a_record_gives_the_tokens_of_its_messages(bench, record, wanted):
    bench.model(chat_template=template("{{ m.content }}{{ m.tool_calls | tojson if m.tool_calls }}"))
    assert bench.records(record) == bench.records(wanted)


def test_a_marked_turn_of_sharegpt_is_context(bench):
    record = shared(("human", "Who?"), ("gpt", "Bo."), ("human", "No."), ("gpt", "Ann."))
    record["conversations"][1]["weight"] = 0
    [shown] = bench.records(record).records()
    assert shown.count("«") == 1 and "«Ann." in shown


def test_alpaca_needs_no_template_and_its_joined_text_is_not_what_is_learned(bench):
    record = {"instruction": "Name it.", "input": "A grain", "output": "Rye", "text": "Name it. A grain Rye"}
    data = bench.model(chat_template=None).records(record)
    assert data.records() == ["### Instruction:\nName it.\n\n### Input:\nA grain\n\n### Response:\n«Rye</s>»"]
    assert "for lack of a chat template" in data.warnings and '"text" is not used' in data.warnings


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (shared(("human", "Who?"), ("Ann", "Me.")), "has no answer"),
        (shared(("human", "Who?"), ("function_call", "weigh()")), "must be JSON"),
        ({"instruction": "Add.", "output": 4}, "must be text"),
        ({"instruction": "Add.", "output": "4", "history": ["Who?"]}, "must be a list of pairs"),
        ({"instruction": "Add."}, 'It has "instruction"'),
    ],
)
def test_a_faulty_record_is_refused(bench, record, message):
    with pytest.raises(InputError, match=f"a.jsonl:1: .*{message}"):
        bench.records(record)
