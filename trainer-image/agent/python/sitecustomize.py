"""Gives transformers' Trainer our callback, if a program ever imports it.

The agent puts this folder first on PYTHONPATH, so every Python of the program runs this file as it starts. It
imports nothing that is not loaded already, and must parse in old Pythons.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

TRAINER = "transformers.trainer"


class TrainerFinder:
    """Leaves the finding to the others, and adds the callback once the module has run."""

    is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != TRAINER or self.is_searching:
            return None
        import importlib.util

        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        loader: Any = spec and spec.loader
        if hasattr(loader, "exec_module"):
            run = loader.exec_module

            def run_and_add_callback(module: "Any") -> None:
                run(module)
                if module.__name__ == TRAINER:  # an archive has one loader for all its modules
                    add_callback(module)

            loader.exec_module = run_and_add_callback
        return spec


def add_callback(trainer: "Any") -> None:
    try:
        from deepscale_callback import DeepScaleCallback

        if DeepScaleCallback not in trainer.DEFAULT_CALLBACKS:
            trainer.DEFAULT_CALLBACKS.append(DeepScaleCallback)
    except Exception as error:  # the program must run in any release of transformers
        sys.stderr.write(f"warning: the Trainer does not get DeepScale's callback: {error!r}\n")


def run_hidden_sitecustomize() -> None:
    """Lets the image's or the user's own take this module's place, and moves this folder to the back."""
    folder = __file__.rpartition("/")[0]
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
        sys.modules[__name__] = ours
    finally:
        sys.path.append(folder)


sys.meta_path.insert(0, TrainerFinder())
run_hidden_sitecustomize()
