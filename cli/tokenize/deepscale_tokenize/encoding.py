"""Turns records into tokens, each of which is a target or not."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .answers import Answer, Passage, passages
from .problems import InputError, Report
from .records import Chat, Completion, Text
from .template import Template
from .vocabulary import REACH, Vocabulary, as_ordinary_text


@dataclass
class Tokens:
    ids: list[int] = field(default_factory=list)
    is_target: list[bool] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # the length up to and with the end token of each answer

    def extend(self, ids: list[int], *, is_target: bool) -> None:
        self.ids += ids
        self.is_target += [is_target] * len(ids)

    def end_with(self, token: int) -> None:
        self.extend([token], is_target=True)
        self.ends.append(len(self.ids))


class Encoder:
    def __init__(self, named: Any, vocabulary: Vocabulary) -> None:
        self._named, self._vocabulary = named, vocabulary
        self._templates: dict[str, Template] = {}

    def chat_template(self) -> str | None:
        """None before the first chat. A model's default template stands for its others too."""
        if not self._templates:
            return None
        known = self._named.chat_template
        return str(known.get("default", next(iter(self._templates))) if isinstance(known, dict) else known)

    def text(self, record: Text, report: Report) -> Iterator[Tokens]:
        """The parts of one text, and none if it is empty."""
        vocabulary, before = self._vocabulary, ""
        parts = vocabulary.parts(record.blocks)
        following = next(parts, None)
        while following is not None:
            part, following = following, next(parts, None)
            if following is None:
                part = self._without_end(part)
                if not before and not part.strip():
                    report("is left out, since it is empty")
                    return
            self._report_special_tokens(part, report, is_first=not before)
            ids = vocabulary.encode_after(before, part, report)
            tokens = Tokens()
            tokens.extend(ids if before else self._begun(ids), is_target=True)
            if following is None:
                tokens.end_with(vocabulary.id_of(vocabulary.end))
            yield tokens
            before = part[-REACH:]

    def completion(self, record: Completion, report: Report) -> Tokens:
        end = self._vocabulary.end
        answer = self._without_end(record.completion)
        if end in answer and len(end) > 1:  # the model would learn to stop halfway
            report(f"a completion holds {end}, which is kept as ordinary text and not as that special token")
            answer = answer.replace(end, as_ordinary_text(end))
        text = record.prompt + answer
        if not answer.strip():
            report("an answer is empty, which teaches the model to say nothing")
        self._report_special_tokens(text, report, is_first=True)
        passage = Passage(text + end, [Answer(len(record.prompt), len(text), end)])
        return self._passage(passage, report, add_beginning=True)

    def chat(self, record: Chat, report: Report) -> list[Tokens]:
        found = passages(record, self._template(record), report)
        if len(found) > 1:
            report("is learned in several parts, since the chat template changes a turn once another follows")
        # As in apply_chat_template, a begin token is the template's business.
        return [self._passage(passage, report, add_beginning=False) for passage in found]

    def _template(self, record: Chat) -> Template:
        try:
            source = self._named.get_chat_template(tools=record.variables.get("tools"))
        except ValueError:
            source = ""
        if not source:
            raise InputError(
                'the model has no default chat template. Give one with --chat-template, or give "prompt" and '
                '"completion" as text'
            )
        if source not in self._templates:
            self._templates[source] = Template(self._named, source, self._vocabulary, record)
        return self._templates[source]

    def _passage(self, passage: Passage, report: Report, *, add_beginning: bool) -> Tokens:
        """No token spans the end of a prompt, since a model that is used is given the prompt alone."""
        vocabulary, tokens, done = self._vocabulary, Tokens(), 0

        def encode(start: int, stop: int) -> list[int]:
            before = passage.text[max(start - REACH, 0) : start]
            return vocabulary.encode_after(before, passage.text[start:stop], report) if start < stop else []

        for answer in passage.answers:
            context = encode(done, answer.start)
            if not tokens.ids:
                context = self._begun(context) if add_beginning else context
                # The answer's first token needs one to be predicted from.
                context = context or [vocabulary.id_of(self._named.bos_token or vocabulary.end)]
            tokens.extend(context, is_target=False)
            stop = answer.stop
            if vocabulary.added[answer.end_token].lstrip:  # such a token takes the spaces before it
                stop = len(passage.text[:stop].rstrip())
            tokens.extend(encode(answer.start, stop), is_target=True)
            tokens.end_with(vocabulary.id_of(answer.end_token))
            done = answer.after
        tokens.extend(encode(done, len(passage.text)), is_target=False)
        return tokens

    def _begun(self, ids: list[int]) -> list[int]:
        beginning = self._vocabulary.beginning
        return ids if ids[: len(beginning)] == beginning else beginning + ids

    def _without_end(self, text: str) -> str:
        end = self._vocabulary.end
        return text.rstrip().removesuffix(end) if text.rstrip().endswith(end) else text

    def _report_special_tokens(self, text: str, report: Report, *, is_first: bool) -> None:
        text = text.removeprefix(self._named.bos_token or "") if is_first else text
        for token in sorted(self._vocabulary.special & set(self._vocabulary.added_pattern.findall(text))):
            report(f"the text holds {token}, which becomes that special token")
