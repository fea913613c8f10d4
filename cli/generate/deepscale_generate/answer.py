"""Has a loaded model answer one prompt."""

import os
from dataclasses import dataclass
from typing import Any

import torch

from .source import InputError
from .text import Text, TokenText

# In place of what the model's generation config may ask for.
PLAIN_DECODING = {
    "num_beams": 1,
    "num_return_sequences": 1,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "penalty_alpha": None,
}


@dataclass(frozen=True)
class Request:
    prompt: str
    system: str | None = None
    raw: bool = False
    max_new_tokens: int = 256
    temperature: float = 0
    top_p: float = 1
    seed: int | None = None


@dataclass(frozen=True)
class Answer:
    text: str
    cut_by: str | None  # the limit that ended it, if the model did not


def encode(text: Text, request: Request) -> tuple[list[int], bool]:
    """The prompt's tokens, and whether they are a chat's."""
    if isinstance(text, TokenText) and text.has_template and not request.raw:
        system = [] if request.system is None else [{"role": "system", "content": request.system}]
        return text.encode_chat([*system, {"role": "user", "content": request.prompt}]), True
    if request.system is not None:
        raise InputError("--system needs a chat template, and the model has none")
    return text.encode(request.prompt), False


def end_tokens(model: Any, text: Text) -> list[int]:
    listed = model.generation_config.eos_token_id
    tokens = [*(listed if isinstance(listed, list) else [listed]), text.end_token]
    return [token for token in tokens if token is not None]


def answer(model: Any, text: Text, request: Request) -> Answer:
    prompt, is_chat = encode(text, request)
    if not prompt:
        raise InputError("the prompt has no tokens. Give some text, and check the model's tokenizer")
    if max(prompt) >= (rows := model.get_input_embeddings().num_embeddings):
        raise InputError(
            f"the prompt has token {max(prompt)}, but the model only {rows}. Check its tokenizer"
        )
    context = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    room = min(request.max_new_tokens, context - len(prompt)) if context else request.max_new_tokens
    if room < 1:
        raise InputError(f"the prompt's {len(prompt)} tokens fill the model's context of {context}")

    sampling = {"temperature": request.temperature, "top_p": request.top_p, "top_k": 0}
    torch.seed() if request.seed is None else torch.manual_seed(request.seed)
    ends = end_tokens(model, text)
    given = torch.tensor([prompt], device=model.device)
    output = model.generate(
        input_ids=given,
        attention_mask=torch.ones_like(given),
        max_new_tokens=room,
        eos_token_id=ends or None,
        pad_token_id=ends[0] if ends else 0,
        do_sample=request.temperature > 0,
        **PLAIN_DECODING,
        **(sampling if request.temperature > 0 else {}),
    )
    new = output[0, len(prompt) :].tolist()
    limit = "--max-new-tokens" if room == request.max_new_tokens else "the model's context"
    cut_by = None if new[-1] in ends else limit
    new = new if cut_by else new[:-1]
    if is_chat:
        return Answer(text.decode(new), cut_by)
    # Decoded alone, a completion might lose its first space.
    whole = text.decode(prompt + new)
    return Answer(whole[len(os.path.commonprefix([whole, text.decode(prompt)])) :], cut_by)
