"""Rewrites the records of ShareGPT and Alpaca as messages."""

import contextlib
import json
from typing import Any

from .problems import InputError

Fields = dict[str, Any]

SHAREGPT_ROLES = {
    "human": "user",
    "observation": "tool",
    "function_response": "tool",
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "bot", "function_call"), "assistant"),
}


def from_json(value: object) -> object:
    """OpenAI's format, tables and many data sets keep JSON in a string."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return json.loads(value)
    return value


def from_sharegpt(turn: Fields) -> Fields:
    """A message of any other form stays as it is."""
    if "role" in turn or not isinstance(turn.get("from"), str) or "value" not in turn:
        return turn
    message = {key: value for key, value in turn.items() if key not in ("from", "value")}
    speaker = turn["from"].strip().lower()
    message["role"] = SHAREGPT_ROLES.get(speaker, speaker)
    if speaker != "function_call":
        return message | {"content": turn["value"]}
    calls = from_json(turn["value"])
    if not isinstance(calls, dict | list):
        raise InputError('the "value" of a "function_call" must be JSON with a "name" and "arguments"')
    return message | {"tool_calls": calls if isinstance(calls, list) else [calls]}


def take_alpaca(fields: Fields) -> tuple[list[Fields], str]:
    """The messages, and the prompt that the last one follows in a model without a chat template."""
    instruction, given, output = (fields.pop(key, "") for key in ("instruction", "input", "output"))
    if not all(isinstance(each, str) for each in (instruction, given, output)):
        raise InputError('"instruction", "input" and "output" must be text. Put numbers in quotes')
    history = from_json(fields.pop("history", None) or [])
    if not isinstance(history, list) or not all(
        isinstance(pair, list) and len(pair) == 2 for pair in history
    ):
        raise InputError('"history" must be a list of pairs, each an instruction and its output')
    question = "\n\n".join(part for part in (instruction, given) if part.strip())
    messages = [
        {"role": role, "content": content}
        for pair in [*history, [question, output]]
        for role, content in zip(("user", "assistant"), pair, strict=True)
    ]
    with_input = f"### Input:\n{given}\n\n" if given.strip() else ""
    return messages, f"### Instruction:\n{instruction}\n\n{with_input}### Response:\n"
