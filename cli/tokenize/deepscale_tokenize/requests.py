"""What lib/process/python_helper.h asks of `deepscale-tokenize --request JSON`.

Each line of the output is a JSON object: "working" and "say" on the way, and last the "answer", an "error" in
the input, a hub that is "unreachable", or a "failure" that another attempt may not meet.
"""

import errno
import json
import sys
import time
from pathlib import Path
from typing import Any

from .hub import Unreachable
from .problems import INSTALL, InputError, Transient

# The messages are those of the command line, and a job has fields for its flags.
FIELDS = {
    "--chat-template": "train.data.chatTemplate",
    "--sequence-length": "train.data.sequenceLength",
    "--model": "train.model",
}
PERMANENT = (
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
)


def serve(request: dict[str, Any]) -> int:
    try:
        _send(answer=answer(**request))
        return 0
    except Unreachable as error:
        _send(unreachable=str(error))
    except InputError as error:
        _send(error=_for_a_job(str(error)))
    except ImportError as missing:
        _send(error=f"{sys.executable}: {missing}. {INSTALL}")
    except Transient as error:
        _send(failure=str(error))
    except OSError as error:
        is_final = error.errno in PERMANENT or (error.errno == errno.ENOENT and request["do"] == "survey")
        place = error.filename or request.get("draft") or request.get("store") or request.get("output")
        message = f"{place}: {error.strerror or error}"
        _send(**{"error" if is_final else "failure": message})
    return 1


def answer(do: str, **given: Any) -> Any:
    """Each imports only what it needs."""
    working = _Progress()
    match do:
        case "look_up":
            from . import pins

            return pins.look_up(given["model"], Path(given["output"]))
        case "download":
            from . import pins

            return pins.download(given["model"], Path(given["output"]), working, _say)
        case "survey":
            from . import store

            return store.survey(working, **given)
        case "encode" | "pack":
            from .shares import Work

            work = Work(Path(given["draft"]), given["cores"], working, _say)
            work.encode(given["share"]) if do == "encode" else work.pack()
            return True
    raise InputError(f"deepscale-tokenize cannot {do}. Install the same release of all packages")


class _Progress:
    def __init__(self) -> None:
        self._sent = 0.0

    def __call__(self, doing: str, done: int, total: int) -> None:
        if done == 0 or time.monotonic() - self._sent > 0.1:
            self._sent = time.monotonic()
            _send(working=doing, done=done, total=total)


def _say(line: str) -> None:
    _send(say=_for_a_job(line))


def _for_a_job(message: str) -> str:
    for flag, field in FIELDS.items():
        message = message.replace(flag, field)
    return message


def _send(**event: object) -> None:
    sys.stdout.buffer.write(json.dumps(event, ensure_ascii=False).encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()
