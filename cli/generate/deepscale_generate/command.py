"""Answers a prompt with a model's chat template, or completes it if the model has none.

MODEL is a model's folder, a PEFT adapter's, a job's output folder, or hf://ORG/NAME[@REVISION].
Only the answer goes to standard output.

Example: deepscale generate runs/smol "When does the ferry leave?" --max-new-tokens 60
"""

import argparse
import contextlib
import math
import os
import signal
import sys

from .source import InputError, locate


def parse(version: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="deepscale generate", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("model", metavar="MODEL")
    add("prompt", metavar="PROMPT", help="the user's message, or - for standard input")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--system", metavar="TEXT", help="a system message to put before it")
    form.add_argument("--raw", action="store_true", help="complete the prompt, without the chat template")
    add("--max-new-tokens", type=int, default=256, metavar="N", help="default: 256")
    add("--temperature", type=float, default=0, metavar="T", help="sample; the default of 0 is greedy")
    add("--top-p", type=float, default=1, metavar="P", help="sample only from this share of the probability")
    add("--seed", type=int, metavar="N", help="makes the sampling repeatable")
    add("--base", metavar="MODEL", help="an adapter's base model, in place of the one that it names")
    add("--device", help="such as cpu or cuda:1; default: a GPU if there is one")
    add(
        "--dtype",
        choices=["auto", "float32", "bfloat16", "float16"],
        default="auto",
        help="default: as saved",
    )
    add("--version", action="version", version=version)
    return parser.parse_args()


def check(flags: argparse.Namespace) -> None:
    if flags.max_new_tokens < 1:
        raise InputError("--max-new-tokens must be at least 1")
    if not 0 <= flags.temperature < math.inf:
        raise InputError("--temperature must be 0 or more")
    if not 0 < flags.top_p <= 1:
        raise InputError("--top-p must be above 0, and at most 1")
    if flags.top_p < 1 and flags.temperature == 0:
        raise InputError("--top-p is for sampling. Give a --temperature too")


def run(flags: argparse.Namespace) -> str:
    check(flags)
    source, base = locate(flags.model), locate(flags.base) if flags.base else None
    given = sys.stdin.buffer.read().removesuffix(b"\n") if flags.prompt == "-" else os.fsencode(flags.prompt)
    try:
        prompt = given.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("the prompt is not UTF-8") from None
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # Only now, since these take seconds, and --help needs no library.
    from .answer import Request, answer
    from .loading import load

    model, text = load(source, base, flags.device, flags.dtype)
    request = Request(
        prompt, flags.system, flags.raw, flags.max_new_tokens, flags.temperature, flags.top_p, flags.seed
    )
    result = answer(model, text, request)
    if result.cut_by:
        print(f"warning: the answer is cut short by {result.cut_by}", file=sys.stderr)
    return result.text


def main(version: str) -> None:
    flags = parse(version)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # libraries print there too
            text = run(flags)
    except ImportError as missing:
        sys.exit(
            f"deepscale generate: {missing}. Install it with: pip install torch transformers jinja2 peft"
        )
    except (InputError, OSError, RuntimeError) as error:  # the last for lack of memory
        sys.exit(f"deepscale generate: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    print(text)
