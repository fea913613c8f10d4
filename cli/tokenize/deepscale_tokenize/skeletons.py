"""A short way to the passages of a plain chat.

answers.py renders a chat three times for each answer. But most chats differ only in their words, which a
template passes on as they are. So it works once on a chat with slots for the words. The slots are filled for
each chat of that shape, if the template's own renderings of that chat show that it has passed them on.
"""

import functools
import re
from dataclasses import dataclass

from . import answers
from .answers import Answer, Passage
from .problems import InputError, Report
from .records import Chat, Turn
from .template import FORMS, Template

SLOT = re.compile(r"v3slot(\d+)zx")

Shape = tuple[tuple[str, bool, str, str], ...]  # each turn's role, whether it is learned, and its margins


@dataclass
class _Skeleton:
    """Its texts are for str.format."""

    renderings: list[str]
    passages: list[list[tuple[str, str]]]  # contexts and answers in turn, each answer with its end token
    findings: list[str]


class Skeletons:
    def __init__(self, template: Template) -> None:
        self.template = template
        self._skeleton = functools.lru_cache(1024)(self._make)

    def passages(self, chat: Chat, report: Report) -> list[Passage]:
        """Those of answers.passages."""
        words = [turn.content.strip() for turn in chat.turns]
        shape = self._shape(chat, words)
        skeleton = self._skeleton(shape) if shape else None
        if not skeleton or self._renderings(chat.turns) != [
            each.format(*words) for each in skeleton.renderings
        ]:
            return answers.passages(chat, self.template, report)
        for finding in skeleton.findings:
            report(finding)
        return [_filled(pieces, words) for pieces in skeleton.passages]

    def _shape(self, chat: Chat, words: list[str]) -> Shape | None:
        if chat.variables:
            return None
        shape = []
        for turn, core in zip(chat.turns, words, strict=True):
            if not core or turn.calls or turn.reasoning or turn.others or self.template.notable.search(core):
                return None
            before, _, after = turn.content.partition(core) if len(core) < len(turn.content) else ("", "", "")
            shape.append((turn.role, turn.is_learned, before, after))
        return tuple(shape)

    def _renderings(self, turns: list[Turn]) -> list[str] | None:
        """The whole chat, and the prompt of each answer."""
        render = self.template.render
        try:
            prompts = [
                render(turns[:at], {}, FORMS[0], prompt=True)
                for at, turn in enumerate(turns)
                if turn.is_learned
            ]
            return [render(turns, {}, FORMS[0]), *prompts]
        except InputError:
            return None

    def _make(self, shape: Shape) -> _Skeleton | None:
        turns = [
            Turn(role, f"{before}v3slot{index}zx{after}", is_learned)
            for index, (role, is_learned, before, after) in enumerate(shape)
        ]
        rendered = self._renderings(turns)
        if not rendered or len(set(SLOT.findall(rendered[0]))) < len(turns):
            return None
        findings: list[str] = []
        try:
            found = answers.passages(Chat(turns), self.template, findings.append)
        except InputError:
            return None
        return _Skeleton([_pattern(each) for each in rendered], [_pieces(each) for each in found], findings)


def _pattern(text: str) -> str:
    return SLOT.sub(r"{\1}", text.replace("{", "{{").replace("}", "}}"))


def _pieces(passage: Passage) -> list[tuple[str, str]]:
    pieces, done = [], 0
    for answer in passage.answers:
        pieces.append((_pattern(passage.text[done : answer.start]), ""))
        pieces.append((_pattern(passage.text[answer.start : answer.stop]), answer.end_token))
        done = answer.stop
    return [*pieces, (_pattern(passage.text[done:]), "")]


def _filled(pieces: list[tuple[str, str]], words: list[str]) -> Passage:
    text, found = "", []
    for pattern, end_token in pieces:
        start = len(text)
        text += pattern.format(*words)
        if end_token:
            found.append(Answer(start, len(text), end_token))
    return Passage(text, found)
