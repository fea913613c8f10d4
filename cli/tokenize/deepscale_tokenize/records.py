"""Says what a JSON value asks to be learned. Every field is taken, reported or refused."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from .dialects import from_json, from_sharegpt, take_alpaca
from .problems import InputError, Report

Fields = dict[str, Any]

NEEDS = 'needs "text", "prompt" and "completion", "messages", "conversations", or "instruction" and "output"'
CHAT_FIELDS = ("messages", "conversations", "conversation")
REASONING = ("reasoning_content", "reasoning", "thinking")
LEARN_FLAGS = ("weight", "loss_weight", "train", "training", "loss", "loss_mask")
CONTEXT_ROLES = ("system", "developer", "user", "tool", "function", "ipython")
ANSWER_ROLES = ("assistant", "gpt", "model", "bot", "chatbot", "ai")


@dataclass
class Text:
    text: str


@dataclass
class TextPart:
    """Of a text that is too long to be encoded at once."""

    before: str  # the end of the part before
    text: str
    is_last: bool


@dataclass
class Note:
    """No record, but something to be reported about a file."""

    sentence: str


@dataclass
class Completion:
    prompt: str
    completion: str


@dataclass
class Turn:
    role: str
    content: str
    is_learned: bool = False
    reasoning: str = ""
    calls: list[Fields] = field(default_factory=list)  # each has a "function" with "name" and "arguments"
    others: Fields = field(default_factory=dict)  # which a template may know


@dataclass
class Chat:
    turns: list[Turn]  # the last is learned
    variables: Fields = field(default_factory=dict)  # of the template
    without_template: Completion | None = None


Record = Text | Completion | Chat


def parse(value: object, report: Report) -> Record | None:
    """None if the record marks everything as not to be learned."""
    fields = _present(value) if isinstance(value, dict) else {}
    is_wanted = _take_flags(fields) is not False
    if fields.get("label") in (0, 1) and "completion" in fields:  # unpaired preferences
        is_wanted &= bool(fields.pop("label"))
    record = _take_record(fields, report)
    for key in fields:
        if "train_on" in key or "to_train" in key:
            _refuse_unknown_flags({key: None})
        report(f'the field "{key}" is not used')
    if record is None or not is_wanted:
        report("is left out, since it is marked as not to be learned")
        return None
    return record


def _present(fields: Fields) -> Fields:
    """A table that is exported as JSON has null in each column that a row lacks."""
    return {key: value for key, value in fields.items() if value is not None and value != []}


def _take_record(fields: Fields, report: Report) -> Record | None:
    for key in CHAT_FIELDS:
        if key not in fields:
            continue
        if isinstance(messages := from_json(fields[key]), list):
            del fields[key]
            return _take_chat([], messages, fields, report)
        if key == "messages":
            raise InputError('"messages" must be a list, not text or an object')
    match fields:
        case {"prompt": list(), "completion": list()}:
            return _take_chat(fields.pop("prompt"), fields.pop("completion"), fields, report)
        case {"prompt": str(), "completion": str()}:
            return Completion(fields.pop("prompt"), fields.pop("completion"))
        case {"prompt": _, "completion": _}:
            raise InputError('"prompt" and "completion" must both be text, or both be lists of messages')
        case {"instruction": _, "output": _}:
            messages, prompt = take_alpaca(fields)
            chat = _take_chat([], messages, fields, report)
            if chat and len(chat.turns) == 2 and not chat.variables:
                chat.without_template = Completion(prompt, chat.turns[1].content)
            return chat
        case {"text": str()}:
            return Text(fields.pop("text"))
    has = f". It has {', '.join(json.dumps(key) for key in list(fields)[:8])}" if fields else ""
    raise InputError(NEEDS + has)


def _take_flags(fields: Fields) -> bool | None:
    """Whether the fields ask to be learned, if they say."""
    flags = {key: fields.pop(key) for key in LEARN_FLAGS if key in fields}
    for key, value in flags.items():
        if value not in (0, 1):
            raise InputError(
                f'"{key}" is {json.dumps(value, default=str)[:40]}, but a token is either learned or not. '
                "Give 0 or 1, or remove it"
            )
    return all(flags.values()) if flags else None


def _take_chat(prompt: list[Any], rest: list[Any], fields: Fields, report: Report) -> Chat | None:
    if isinstance(fields.get("system"), str) and (system := fields.pop("system")):
        prompt = [{"role": "system", "content": system}, *prompt]
    turns = [_turn(message, index >= len(prompt), report) for index, message in enumerate(prompt + rest)]
    if all(turn.role != "assistant" for turn in turns[len(prompt) :]):
        raise InputError('has no answer with the role "assistant", so nothing to learn')
    variables = from_json(fields.pop("chat_template_kwargs", {}))
    if not isinstance(variables, dict):
        raise InputError('"chat_template_kwargs" must be an object')
    for key in ("tools", "documents"):
        if objects := _objects(key, fields.pop(key, [])):
            variables[key] = objects
    if not any(turn.is_learned for turn in turns):
        return None
    while not turns[-1].is_learned:
        turns.pop()
        report("the turns after the last answer to be learned are left out, since they teach nothing")
    return Chat(turns, _present(variables))


def _turn(message: object, may_be_learned: bool, report: Report) -> Turn:
    message = from_json(message)
    fields = from_sharegpt(_present(message)) if isinstance(message, dict) else {}
    role = fields.pop("role", None)
    if (
        len(fields) == 1
        and role in ("user", "assistant", "system")
        and isinstance(fields.get("content"), str)
    ):
        return Turn(role, fields["content"], role == "assistant" and may_be_learned)  # as nearly all are
    calls = _objects("tool_calls", fields.pop("tool_calls", []))
    if "function_call" in fields:
        calls.append({"function": fields.pop("function_call")})
    if not isinstance(role, str) or not (calls or "content" in fields):
        raise InputError('each message needs a "role", and a "content" or "tool_calls"')
    if role != "assistant" and (calls or role.strip().lower() in ANSWER_ROLES):
        raise InputError(f'a turn with the role "{role}" would not be learned. Call it "assistant"')
    if role not in ("assistant", *CONTEXT_ROLES):
        report(f'turns with the role "{role}" are context, and are not learned')
    flag = _take_flags(fields)
    if flag and not (role == "assistant" and may_be_learned):
        report(f'a turn of "{role}" is marked to be learned, but it is part of the prompt and stays context')
    content = _content(role, fields.pop("content", ""), report)
    reasoning = _take_reasoning(fields) if role == "assistant" else ""
    _refuse_unknown_flags(fields)
    is_learned = role == "assistant" and may_be_learned and flag is not False
    return Turn(role, content, is_learned, reasoning, [_call(call) for call in calls], fields)


def _refuse_unknown_flags(fields: Fields) -> None:
    for key in fields:
        if re.search("train|learn|loss|mask|weight", key, re.IGNORECASE):
            raise InputError(
                f'"{key}" seems to say what is learned, and is not understood. '
                'Remove it, and give "weight": 0 to each message that is only context'
            )


def _take_reasoning(fields: Fields) -> str:
    texts = {fields.pop(key).strip() for key in REASONING if isinstance(fields.get(key), str)} - {""}
    if len(texts) > 1:
        raise InputError('a message has two different reasonings. Keep one, as "reasoning_content"')
    return texts.pop() if texts else ""


def _content(role: str, content: object, report: Report) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "".join(_text_of(_present(part), report) for part in content)
    if role in ("tool", "function", "ipython"):
        return json.dumps(content, ensure_ascii=False, default=str)
    raise InputError('"content" must be text, or a list of parts such as {"type": "text", "text": "..."}')


def _text_of(part: Fields, report: Report) -> str:
    kind, text = part.pop("type", None), part.pop("text", None)
    if kind not in ("text", "input_text", "output_text") or not isinstance(text, str):
        raise InputError(f'a part of "content" has the type "{kind}" or no "text". Give only text parts')
    _refuse_unknown_flags(part)
    for key in part:
        report(f'the field "{key}" of a content part is not used')
    return text


def _objects(key: str, value: object) -> list[Fields]:
    objects = from_json(value or [])
    objects = [from_json(each) for each in objects] if isinstance(objects, list) else objects
    if not isinstance(objects, list) or not all(isinstance(each, dict) for each in objects):
        raise InputError(f'"{key}" must be a list of objects')
    return objects


def _call(call: Fields) -> Fields:
    """In the form that transformers documents."""
    call = _present(call)
    function = call.pop("function", None) or {
        key: call.pop(key) for key in ("name", "arguments") if key in call
    }
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise InputError('each of "tool_calls" needs a "function" with a "name"')
    arguments = from_json(function.get("arguments") or {})
    unknown = (set(call) - {"id", "type", "index"}) | (set(_present(function)) - {"name", "arguments"})
    if unknown:
        raise InputError(f'a tool call has "{min(unknown)}". Give only its "name" and its "arguments"')
    if not isinstance(arguments, dict):
        raise InputError(f'the "arguments" of the tool call {function["name"]} must be a JSON object')
    return {"type": "function", **call, "function": {"name": function["name"], "arguments": arguments}}
