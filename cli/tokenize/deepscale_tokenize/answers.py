"""Renders a chat so that each answer follows the very prompt that the model is given when it is used.

Nothing here knows a particular template. An answer is what a template adds to its generation prompt, and
marks in a copy of the chat show what the template leaves out.
"""

import json
import os
import re
from dataclasses import dataclass, replace
from typing import Any

from .problems import InputError, Report
from .records import Chat, Fields, Turn
from .template import FORMS, MARK, THINK_TAG, Form, Refusal, Template
from .vocabulary import as_ordinary_text

END_OF_THOUGHT = "\n</think>\n\n"
OTHER_TEMPLATE = "or give a template that shows it with --chat-template"


@dataclass(frozen=True)
class Answer:
    start: int
    stop: int
    end_token: str  # stands in the text at `stop`

    @property
    def after(self) -> int:
        return self.stop + len(self.end_token)


@dataclass
class Passage:
    """A text that the model sees from its beginning, with the answers in it."""

    text: str
    answers: list[Answer]


def passages(chat: Chat, template: Template, report: Report) -> list[Passage]:
    """One passage, or several if the template changes earlier turns as the chat goes on."""
    chat = _without_controls(chat, template, report)
    try:
        return _in_some_form(chat, template, report)
    except InputError:
        match chat.turns:
            case [Turn(role="system") as system, Turn(role="user") as user, *rest]:
                joined = replace(user, content=f"{system.content}\n\n{user.content}".lstrip("\n"))
                found = _in_some_form(replace(chat, turns=[joined, *rest]), template, report)
                report("the chat template takes no system message, so its text begins the user's first turn")
                return found
        raise


def _in_some_form(chat: Chat, template: Template, report: Report) -> list[Passage]:
    errors: list[InputError] = []
    for form in FORMS if any(turn.calls for turn in chat.turns) else FORMS[:1]:
        findings: list[str] = []
        try:
            found = _Rendering(chat, template, form, findings.append).passages()
        except Refusal as error:
            errors.append(error)
        except InputError as error:  # the template took this form, so the cause is more telling
            errors.insert(0, error)
        else:
            for finding in findings:
                report(finding)
            return found
    raise errors[0]


def _without_controls(chat: Chat, template: Template, report: Report) -> Chat:
    """A message that quotes the end of a turn must not end one."""
    vocabulary = template.vocabulary

    def spell(token: re.Match[str]) -> str:
        report(f"a message holds {token[0]}, which is kept as ordinary text and not as that special token")
        return as_ordinary_text(token[0])

    def spelled(value: Any) -> Any:
        if isinstance(value, dict):
            return {spelled(key): spelled(each) for key, each in value.items()}
        if isinstance(value, list):
            return [spelled(each) for each in value]
        if isinstance(value, str):
            value = template.controls.sub(spell, value)
            for token in vocabulary.special.intersection(vocabulary.added_pattern.findall(value)):
                if not THINK_TAG.match(token):
                    report(f"a message holds {token}, which becomes that special token")
        return value

    turns = []
    for turn in chat.turns:
        for end in (vocabulary.end, template.turn_end):
            if end and turn.role == "assistant" and is_ended(turn.content, end):
                report(f"an answer ends with {end} already, which is not doubled")
                turn = replace(turn, content=turn.content.rstrip().removesuffix(end))
        turns.append(Turn(**{name: spelled(value) for name, value in vars(turn).items()}))
    return Chat(turns, spelled(chat.variables))


class _Rendering:
    def __init__(self, chat: Chat, template: Template, form: Form, report: Report) -> None:
        self._turns, self._variables = chat.turns, chat.variables
        self._template, self._form, self._report = template, form, report
        self._marked = [_marked(turn, index) for index, turn in enumerate(chat.turns)]

    def passages(self) -> list[Passage]:
        found: list[Passage] = []
        unchecked = 0
        for index, turn in enumerate(self._turns):
            if not turn.is_learned or (prompt := self._prompt(index)) is None:
                continue
            marked = self._render(self._marked[: index + 1])
            self._check_context(range(unchecked, index), prompt, marked)
            unchecked = index + 1
            passage = self._ended(*self._answer(index, prompt, self._shown_of_answer(index, prompt, marked)))
            if found and continues(found[-1], passage):
                passage.answers[:0] = found.pop().answers
            found.append(passage)
        self._check_other_fields()
        return found

    def _render(self, turns: list[Turn], *, prompt: bool = False) -> str:
        return self._template.render(turns, self._variables, self._form, prompt=prompt)

    def _prompt(self, index: int) -> str | None:
        try:
            return self._render(self._turns[:index], prompt=True)
        except InputError:
            if index > 0 or len(self._turns) == 1:
                raise
        self._report("an answer that opens the chat is not learned, since the template has no prompt for it")
        return None

    def _check_context(self, indices: range, prompt: str, marked: str) -> None:
        for index in indices:
            turn = self._turns[index]
            if _lost(self._marked[index], marked):  # some templates show a turn only in the prompt
                marked += self._render(self._marked[: indices.stop], prompt=True)
            self._check_calls(index, marked)
            if turn.content.strip() and not turn.calls and _mark(index, "content") not in marked:
                raise InputError(
                    f'the chat template leaves out a turn with the role "{turn.role}". '
                    f"Move its text into another turn, {OTHER_TEMPLATE}"
                )
            if not turn.is_learned and _lost(self._marked[index], marked):
                self._report("the chat template leaves out a part of a turn that is only context")
            if turn.role != "assistant" and not is_whole(turn.content, prompt):
                self._report(f'the chat template rewrites the text of a turn with the role "{turn.role}"')

    def _check_calls(self, index: int, marked: str) -> None:
        for call, marked_call in zip(self._turns[index].calls, self._marked[index].calls, strict=True):
            function = marked_call["function"]
            # The second finds arguments that came out as Python writes them, and not as JSON.
            if _lost(function, marked) or repr(function["arguments"]) in marked:
                raise InputError(
                    f'the chat template leaves out the tool call {call["function"]["name"]} ("tool_calls"). '
                    f'Write the call into "content", {OTHER_TEMPLATE}'
                )

    def _shown_of_answer(self, index: int, prompt: str, marked: str) -> Turn:
        """The turn without what the template has no place for."""
        turn = self._turns[index]
        self._check_calls(index, marked)
        if "</think>" in turn.content and not turn.reasoning:
            turn = self._with_one_thought(index, turn)
        elif turn.reasoning and _mark(index, "reasoning") not in marked:
            if opens_thought(prompt) and "</think>" not in turn.content:
                turn = replace(turn, content=turn.reasoning + END_OF_THOUGHT + turn.content)
            else:
                self._report('the chat template leaves out the reasoning ("reasoning_content")')
            turn = replace(turn, reasoning="")
        if self._turns[index].content.strip() and _mark(index, "content") not in marked and turn.calls:
            self._report("the chat template leaves out the text beside a tool call, so it is not learned")
            turn = replace(turn, content="".join(turn.content.rpartition("</think>")[:2]))
        if not (turn.content.strip() or turn.calls):
            self._report("an answer is empty, which teaches the model to say nothing")
        return turn

    def _with_one_thought(self, index: int, turn: Turn) -> Turn:
        """Some templates would put an empty thought of their own before one that is in the content."""
        thought, _, content = turn.content.partition("</think>")
        apart = replace(
            turn, reasoning=thought.strip().removeprefix("<think>").strip(), content=content.lstrip()
        )
        as_given = self._render([*self._turns[:index], turn])
        as_field = self._render([*self._turns[:index], replace(apart, reasoning=MARK)])
        is_better = "</think>" in as_field.partition(MARK)[2]
        return apart if is_better and as_field.count("</think>") < as_given.count("</think>") else turn

    def _answer(self, index: int, prompt: str, turn: Turn) -> tuple[str, str]:
        """What the model is given, and what it should write."""
        history = self._turns[:index]
        whole = self._render([*history, turn])
        if whole.startswith(prompt) and is_whole(turn.content, whole[len(prompt) :]):
            return prompt, whole[len(prompt) :]
        head, mark, _ = self._render([*history, Turn("assistant", MARK)]).partition(MARK)
        if not mark:
            raise InputError(f"the chat template leaves out the answer. Change the record, {OTHER_TEMPLATE}")
        start = self._shared(whole, head)
        has_thought = "</think>" in turn.content
        if opens_thought(prompt) and has_thought and not turn.reasoning:
            thought = turn.content.lstrip().removeprefix("<think>").lstrip("\n")
            thought, tag, content = thought.rpartition("</think>")
            _, rest = self._answer(index, prompt, replace(turn, content=content.strip()))
            space = content[: len(content) - len(content.lstrip())]
            return prompt, thought + tag + space + rest.split("</think>", 1)[-1].lstrip("\n")
        if not is_whole(turn.content, whole[start:]):  # the template edits answers, as history
            whole = self._render([*history, replace(turn, content=MARK)]).replace(MARK, turn.content)
            start = self._shared(whole, head)
        shared = self._shared(whole, prompt)
        if shared == len(prompt) or whole.endswith(prompt[shared:]):  # the prompt is closed as any chat is
            return whole[:shared], whole[shared:]
        if turn.reasoning or has_thought:  # which the prompt has no room for
            return whole[:start], whole[start:]
        if opens_thought(prompt):
            return prompt, END_OF_THOUGHT + whole[start:].lstrip("\n")
        # The earlier turns may read differently once they are answered, while the prompt ends the same.
        question = history[-1].content.strip()[-20:] if history else ""
        ending = prompt[prompt.rfind(question) :] if question and question in prompt else MARK
        if ending in whole[:start]:
            start = whole.rindex(ending, 0, start) + len(ending)
        return prompt, whole[start:]

    def _shared(self, text: str, other: str) -> int:
        """The length of the beginning that both have, up to a whole token or tag."""
        length = len(os.path.commonprefix([text, other]))
        if length == len(other):
            return length
        for token in self._template.vocabulary.added_pattern.finditer(text, max(length - 100, 0)):
            if token.start() < length < token.end():
                return token.start()
        return len(text[:length].removesuffix("</").removesuffix("<"))

    def _ended(self, prompt: str, answer: str) -> Passage:
        """Finds the token that ends the answer, or adds the tokenizer's."""
        vocabulary, end = self._template.vocabulary, self._template.turn_end
        if end and end not in answer:  # a tool call may have an end of its own
            end = next((token for token in vocabulary.special if answer.rstrip().endswith(token)), None)
        if not end:
            end = self._template.turn_end or vocabulary.end
            answer += end
        *_, last = re.finditer(rf"({re.escape(end)}\s*)+", answer)  # the chat may be closed by it too
        return Passage(prompt + answer, [Answer(len(prompt), len(prompt) + last.start(), end)])

    def _check_other_fields(self) -> None:
        """A field is used if the chat reads differently without it."""
        keys = {key for turn in self._turns for key in turn.others} - {"tool_call_id"}
        if not keys and not self._variables:
            return
        usual = self._both_ways(self._turns, self._variables)
        for key in sorted(keys):
            turns = [replace(turn, others=_without(turn.others, key)) for turn in self._turns]
            if self._both_ways(turns, self._variables) == usual:
                self._report(f'the field "{key}" of a message is not used by the chat template')
        for key, value in self._variables.items():
            fewer = _without(self._variables, key)
            if key in ("tools", "documents") and isinstance(value, list) and len(value) > 1:
                fewer[key] = value[:-1]  # some templates show only the first
            if self._both_ways(self._turns, fewer) != usual:
                continue
            if key in ("tools", "documents"):
                raise InputError(
                    f'the chat template leaves out "{key}". '
                    f"Describe them in a system message, {OTHER_TEMPLATE}"
                )
            if key not in self._template.source:
                self._report(f'"{key}" of "chat_template_kwargs" is not used by the chat template')

    def _both_ways(self, turns: list[Turn], variables: Fields) -> str | None:
        render = self._template.render
        try:
            return render(turns, variables, self._form) + (
                render(turns[:-1], variables, self._form, prompt=True) if len(turns) > 1 else ""
            )
        except InputError:
            return None


def continues(earlier: Passage, later: Passage) -> bool:
    settled = earlier.answers[-1].after
    return settled <= later.answers[0].start and later.text.startswith(earlier.text[:settled])


def is_ended(answer: str, end: str) -> bool:
    """An end token that follows a word and a space is the last word of a sentence about it."""
    return answer.rstrip().endswith(end) and not re.search(r"\w $", answer.rstrip().removesuffix(end)[-2:])


def opens_thought(prompt: str) -> bool:
    return prompt.rstrip().endswith("<think>")


def is_whole(content: str, text: str) -> bool:
    """Templates trim a content, space its thinking tags in their own way, and quote a tool's result."""
    if json.dumps(content, ensure_ascii=False) in text:
        return True
    return all(piece.strip() in text for piece in THINK_TAG.split(content))


def _without(fields: Fields, key: str) -> Fields:
    return {name: value for name, value in fields.items() if name != key}


def _mark(index: int, part: str) -> str:
    return f"{MARK}{index}{part}{MARK}"


def _marked(turn: Turn, index: int) -> Turn:
    def marked(text: str, part: str) -> str:
        return text + _mark(index, part) if text.strip() else text

    def marked_call(function: Fields, number: int) -> Fields:
        arguments = function["arguments"] | {"mark": _mark(index, f"arguments{number}")}
        return {"name": marked(function["name"], f"name{number}"), "arguments": arguments}

    return replace(
        turn,
        content=marked(turn.content, "content"),
        reasoning=marked(turn.reasoning, "reasoning"),
        calls=[call | {"function": marked_call(call["function"], n)} for n, call in enumerate(turn.calls)],
    )


def _lost(marked: object, text: str) -> bool:
    return any(mark not in text for mark in re.findall(rf"{MARK}\d\w*?{MARK}", repr(marked)))
