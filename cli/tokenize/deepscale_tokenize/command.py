"""Turns text or JSON Lines into training data, with a model's own tokenizer and chat template.

A line of JSON Lines has "text", or "prompt" and "completion", or "messages". Records are packed into
samples, and only text, completions and the assistant's turns are targets.
Beside OUTPUT.npy it writes OUTPUT.mask.npy and OUTPUT.packing.json; keep the three together.

Example: deepscale tokenize chats.jsonl --model models/smol --sequence-length 1024 --output chats.npy
"""

import argparse
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from .problems import InputError


def local(place: str) -> Callable[[str], Path]:
    def path_of(text: str) -> Path:
        if re.match(r"[^/]{2,}:/", text):
            sys.exit(
                f"deepscale tokenize: {place}: {text} is a URL, and only a path works here. Copy the files"
            )
        return Path(text)

    return path_of


def main(version: str) -> None:
    parser = argparse.ArgumentParser(
        prog="deepscale tokenize", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "inputs", nargs="+", type=local("the input"), metavar="FILE", help="text, or JSON Lines (.jsonl)"
    )
    parser.add_argument("--model", required=True, help="a Hugging Face folder, or a name on the hub")
    parser.add_argument(
        "--sequence-length", type=int, required=True, metavar="N", help="as the job will have it"
    )
    parser.add_argument("--output", "-o", type=local("--output"), required=True, metavar="OUTPUT.npy")
    parser.add_argument(
        "--chat-template",
        type=local("--chat-template"),
        metavar="FILE.jinja",
        help="to use in place of the model's own",
    )
    parser.add_argument("--version", action="version", version=version)
    flags = parser.parse_args()
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, lambda number, _: sys.exit(128 + number))  # which removes the drafts
    try:
        from .run import tokenize  # only now, so that --help needs no library

        result = tokenize(flags.inputs, flags.model, flags.sequence_length, flags.output, flags.chat_template)
    except ImportError as missing:
        sys.exit(f"deepscale tokenize: {missing}. Install it with: pip install transformers jinja2")
    except InputError as error:
        sys.exit(f"deepscale tokenize: {error}")
    except OSError as error:
        sys.exit(f"deepscale tokenize: {error.filename or flags.output}: {error.strerror or error}")
    for warning in result.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(result.summary)
