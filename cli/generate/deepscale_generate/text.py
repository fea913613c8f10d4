"""Between text and tokens, as in training."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from .source import InputError


class ByteText:
    """For a model that was trained on a text's bytes."""

    size = 256
    end_token: int | None = None

    def encode(self, prompt: str) -> list[int]:
        return list(prompt.encode())

    def decode(self, tokens: list[int]) -> str:
        return bytes(token for token in tokens if token < self.size).decode(errors="replace")


class TokenText:
    """Follows tokenizer.json, as `deepscale tokenize` does. A class of transformers may replace its rules."""

    def __init__(self, named: Any, file: Path | None) -> None:
        self._named = named
        self._rules = Tokenizer.from_file(str(file)) if file else named.backend_tokenizer
        self._rules.no_truncation()
        self._rules.no_padding()
        known = {token.content for token in self._rules.get_added_tokens_decoder().values()}
        added = sorted(named.added_tokens_decoder.items())
        self._rules.add_tokens([token for _, token in added if token.content not in known])
        self.size = len(named)
        self.end_token: int | None = named.eos_token and self._rules.token_to_id(named.eos_token)
        self.has_template = bool(named.chat_template)

    def encode(self, prompt: str) -> list[int]:
        framed = self._rules.encode(prompt)
        tokens, is_added = list(framed.ids), list(framed.special_tokens_mask)
        while len(tokens) > 1 and is_added.pop():  # after an end token the model would begin another text
            tokens.pop()
        return tokens

    def encode_chat(self, messages: list[dict[str, str]]) -> list[int]:
        try:
            text = self._named.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        except ImportError:
            raise
        except Exception as error:  # a template may raise anything
            raise InputError(f"the model's chat template refuses the prompt: {error}") from None
        return list(self._rules.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: list[int]) -> str:
        return str(self._rules.decode(tokens, skip_special_tokens=True))


Text = ByteText | TokenText
