"""One run, from the input files to the output and what is said of it."""

from dataclasses import dataclass
from pathlib import Path

from . import inputs, records, vocabulary
from .encoding import Encoder, Tokens
from .output import PLAIN_CLASS, Output, paths_of, replacing
from .packing import Packer, whole_answers
from .problems import Findings, InputError, Report, count_of

LONGEST_SAMPLE = 1 << 24


@dataclass
class Result:
    summary: str
    warnings: list[str]


def tokenize(
    paths: list[Path], model: str, length: int, output: Path, chat_template: Path | None = None
) -> Result:
    _check_arguments(paths, length, output)
    template = inputs.whole_text(chat_template) if chat_template else None
    named, words = vocabulary.load(model)
    named.chat_template = template or named.chat_template
    encoder = Encoder(named, words)
    class_differs = named.encode(vocabulary.PROBE, add_special_tokens=False) != words.encode(vocabulary.PROBE)
    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(paths_of(output)) as files:
        written = Output(files, words)
        packer = Packer(written, length, words.id_of(words.end))
        run = _Run(encoder, packer, length)
        for path in paths:
            run.add_file(path)
        if written.targets == 0:
            causes = "; ".join(run.warnings()) or "give some records"
            raise InputError(f"no token would be a target: {causes}")
        packer.finish()
        written.finish(length, packer.end_tokens, encoder.chat_template(), class_differs)
    warnings = run.warnings()
    if class_differs:
        warnings.append(
            f"{model}: the data follows tokenizer.json, but transformers' {type(named).__name__} does "
            f'not. So the trained model will have {PLAIN_CLASS} as its "tokenizer_class"'
        )
    samples, share = written.size // length, written.targets / (written.size - 1)
    return Result(
        f"{output}: {run.records} records in {samples} samples of {length} tokens, {share:.0%} targets",
        warnings,
    )


def _check_arguments(paths: list[Path], length: int, output: Path) -> None:
    if output.suffix != ".npy":
        raise InputError(f"--output {output}: must end in .npy")
    if not 2 <= length <= LONGEST_SAMPLE:
        raise InputError(f"--sequence-length must be between 2 and {LONGEST_SAMPLE:,}")
    for path in paths:  # so that the last file's fault does not show only after hours
        path.stat()
        if path.is_dir():
            raise InputError(f"{path}: is a folder. Name the files in it")
        inputs.has_records(path)


class _Run:
    def __init__(self, encoder: Encoder, packer: Packer, length: int) -> None:
        self._encoder, self._packer, self._length = encoder, packer, length
        self._findings = Findings()
        self._lost_answers = self._longest = 0
        self.records = 0

    def add_file(self, path: Path) -> None:
        place = None
        for place, value in inputs.read(path):
            report = self._findings.about(place)
            if isinstance(value, records.Text):  # whose errors have their place already
                self.records += self._add(value, report)
                continue
            try:
                self.records += self._add(records.parse(value, report), report)
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
            except RecursionError:
                raise InputError(f"{place}: is nested too deeply. Flatten its fields") from None
        if place is None:
            self._findings.about(str(path))("has no records")

    def warnings(self) -> list[str]:
        lines = self._findings.lines()
        if self._lost_answers:
            lines.append(
                f"{count_of(self._lost_answers, 'answer')} did not fit. "
                f"--sequence-length {self._longest} would keep all"
            )
        return lines

    def _add(self, record: records.Record | None, report: Report) -> bool:
        match record:
            case records.Text():
                return self._packer.add(self._encoder.text(record, report))
            case records.Completion():
                return self._add_answers([self._encoder.completion(record, report)], report)
            case records.Chat():
                return self._add_answers(self._encoder.chat(record, report), report)
        return False

    def _add_answers(self, passages: list[Tokens], report: Report) -> bool:
        kept = lost = 0
        for passage in passages:
            fitting = whole_answers(passage, self._length)
            self._packer.add(iter([fitting]))
            kept += len(fitting.ends)
            lost += len(passage.ends) - len(fitting.ends)
            self._longest = max(self._longest, passage.ends[-1])
        if lost:
            fate = "keeps only the answers that fit whole" if kept else "is left out"
            report(f"is longer than {self._length} tokens, and {fate}")
        self._lost_answers += lost
        return kept > 0
