"""The Python of the trainer's image, linked from the environment: docker/create-python.sh takes minutes."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

PACKAGES = ["transformers", "jinja2", "pyarrow"]
_UNUSED = re.compile(
    r"/(tests?|include|idlelib|ensurepip|config-3[^/]*)/|(flight|_tkinter|_sqlite3)[^/]*\.so"
    r"|/modeling_\w+\.cpython"
)


def stage(prefix: Path) -> None:
    environment = Path(sys.prefix)
    files = {
        file
        for file in (*_standard_library(), *_packages(), Path(sys.executable).resolve())
        if file.is_file() and not _UNUSED.search(f"/{file.relative_to(environment)}")
    }
    for file in files:
        _add(file, prefix / file.relative_to(environment))
    (prefix / "bin/python3").symlink_to(Path(sys.executable).resolve().name)
    # This NumPy loads MKL, of which the image has only the parts that LibTorch uses.
    settings = prefix / Path(sysconfig.get_path("purelib")).relative_to(environment) / "sitecustomize.py"
    settings.write_text('import os\n\nos.environ["MKL_THREADING_LAYER"] = "GNU"\n')
    binaries = [file for file in files if ".so" in file.suffixes or file.parent.name == "bin"]
    loaded = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    libraries = {Path(os.path.normpath(path)) for path in re.findall(r"=> (/.*) \(0x", loaded)}
    for library in libraries:
        if library.parent == environment / "lib":
            real = prefix / "lib" / library.resolve().name
            if not real.exists():
                _add(library, real)
            if real.name != library.name:
                real.with_name(library.name).symlink_to(real.name)


def _standard_library() -> Iterator[Path]:
    for entry in Path(sysconfig.get_path("stdlib")).iterdir():
        if entry.name != "site-packages":
            yield from (entry, *entry.rglob("*"))


def _packages() -> Iterator[Path]:
    """All that is in the top folders of PACKAGES and of what they require."""
    wanted, site = list(PACKAGES), Path(sysconfig.get_path("purelib"))
    for name in wanted:
        try:
            package = importlib.metadata.distribution(name)
        except importlib.metadata.PackageNotFoundError:  # it is for another system
            continue
        required = [
            re.split(r"[^\w.-]", each)[0] for each in package.requires or [] if "extra ==" not in each
        ]
        wanted += [each for each in dict.fromkeys(required) if each not in wanted]
        for top in {file.parts[0] for file in package.files or []} - {"..", "__pycache__"}:
            yield from (site / top, *(site / top).rglob("*"))


def _add(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".pyc":
        # The image's files lose their times, so Python must take this without comparing it with the source.
        code = file.read_bytes()
        target.write_bytes(code[:4] + (1).to_bytes(4, "little") + code[8:])
        return
    try:
        os.link(file.resolve(), target)
    except OSError:
        shutil.copy(file, target)
