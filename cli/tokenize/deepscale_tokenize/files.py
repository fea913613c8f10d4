"""Finds the files that a path, a folder or a glob stands for."""

import errno
import glob
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from .problems import InputError, count_of

STANDARD_INPUT = Path("-")
ENDINGS = {".txt", ".text", ".md", ".rst", ".json", ".jsonl", ".jsonlines", ".ndjson", ".csv", ".tsv"}
ENDINGS |= {".parquet", ".pq", ".arrow", ".feather", ".ipc"}
# What editors, Spark, the datasets library and we ourselves put beside data.
BESIDE_DATA = re.compile(
    r"[._].*|(readme|license)(\..*)?|(dataset_(infos?|dict)|state|.*\.packing)\.json|cache-\w{16}.*\.arrow|.*\.mask\.npy",
    re.IGNORECASE,
)
HELD_OUT = re.compile(r"(?<![a-z])(test|val|valid|validation|eval|dev)(?![a-z])", re.IGNORECASE)


@dataclass
class Found:
    files: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def ending_of(path: Path) -> str:
    """That of a compressed file is the one that it had before."""
    return Path(re.sub(r"\.(gz|gzip|zst|zstd)$", "", path.name.lower())).suffix


def find(path: Path, held_out: frozenset[Path] = frozenset()) -> Found:
    """Leaves out the files whose real paths are `held_out`, unless there are no others."""
    if path == STANDARD_INPUT or (path.exists() and not path.is_dir()):
        return Found([path])
    matches = [path] if path.is_dir() else [Path(match) for match in glob.glob(str(path), recursive=True)]
    if not matches:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    named = [match for match in matches if not match.is_dir() and not BESIDE_DATA.fullmatch(match.name)]
    below = [file for match in matches if match.is_dir() for file in _files_below(match)]
    tokens = {file for file in [*named, *below] if file.suffix in (".npy", ".bin", ".ds")}
    files = sorted({*named, *(file for file in below if ending_of(file) in ENDINGS)} - tokens, key=_natural)
    unknown = sorted(set(below) - set(files) - tokens, key=_natural)
    # Those that were made of a file here have its name.
    stems = {file.with_name(file.name.partition(".")[0]) for file in files}
    if files and (others := sorted(file for file in tokens if file.with_suffix("") not in stems)):
        raise InputError(
            f"{path}: has tokens ({others[0]}) beside texts ({files[0]}). Name one kind with a glob"
        )
    if not files:
        raise InputError(
            f"{path}: has no file that ends in {', '.join(sorted(ENDINGS))}. "
            "Name others with a glob, such as '*.py'"
        )
    found = Found([file for file in files if not held_out or file.resolve() not in held_out] or files)
    if unknown:
        found.warnings.append(
            f"{_some(unknown)}: is not read, since its ending is unknown. Name it with a glob"
        )
    beside = [entry for match in matches for entry in (match.iterdir() if match.is_dir() else [match])]
    if skipped := sorted(
        each for each in beside if _may_be_records(each) and BESIDE_DATA.fullmatch(each.name)
    ):
        found.warnings.append(
            f"{_some(skipped)}: is not read, because of its name. Rename it, or name it by itself"
        )
    common = len(os.path.commonpath(found.files))
    tests = [file for file in found.files if HELD_OUT.search(str(file)[common:])]
    if 0 < len(tests) < len(found.files):
        found.warnings.append(
            f"{_some(tests)}: is learned too, though its name suggests that it is for testing"
        )
    return found


def _may_be_records(path: Path) -> bool:
    return not path.name.startswith(".") and ending_of(path) in (".jsonl", ".csv", ".tsv", ".parquet")


def _files_below(folder: Path) -> list[Path]:
    files = []
    for entry in folder.iterdir():
        if BESIDE_DATA.fullmatch(entry.name):
            continue
        if not entry.is_dir():
            files.append(entry)
        elif not any((entry / sign).exists() for sign in (".deepscale", "tokenizer_config.json")):
            files += _files_below(entry)  # which is neither a run's output nor a model
    return files


def _natural(path: Path) -> tuple[list[int | str], Path]:
    """part-2 precedes part-10."""
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path)))
    ], path


def _some(files: list[Path]) -> str:
    return str(files[0]) + (f" and {count_of(len(files) - 1, 'more file')}" if len(files) > 1 else "")
