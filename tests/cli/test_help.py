"""Every command explains itself, and the shell completes it."""

import re
import shlex
import subprocess

import pytest
import yaml
from support.chart import CHART

LINKS = ["3dtrn", "sps2mfu", "sps2tpd"]
PROGRAMS = ["deepscale", "kubectl-deepscale", *LINKS, "ckpt-summarize", "topoviz", "topoeval", "topoassign"]


def output(*command):
    return subprocess.check_output(command, text=True)


def completions(line):
    """What bash offers at the end of the line."""
    words = line.split(" ")
    script = f"""
        source <(deepscale completion)
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        read -r _ _ _ _ function _ < <(complete -p {words[0]})
        $function; echo "${{COMPREPLY[@]}}"
    """
    return output("bash", "-c", script).split()


def test_every_command_has_an_example_the_version_and_completion():
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    verbs = completions("deepscale ")
    assert {"run", "submit", "tokenize", "generate", "completion", *LINKS} <= set(verbs)
    for command in PROGRAMS + [f"deepscale {verb}" for verb in verbs]:
        words = command.split()
        example = re.search(r"^Examples?: (.*)", output(*words, "--help"), re.MULTILINE | re.DOTALL)
        assert example and words[-1].removeprefix("kubectl-") in example[1], command
        flags = completions(f"{command} --")
        assert "--help" in flags, command
        if command not in ("deepscale", "kubectl-deepscale"):  # whose example is a verb's
            assert set(re.findall(r" (--[a-z-]+)", example[1])) <= set(flags), command
        assert output(*words, "--version") == f"{version}\n"


@pytest.mark.parametrize("program", ["deepscale-operator", "deepscale-agent"])
def test_the_examples_of_the_clusters_programs_give_each_required_flag(program):
    options, _, example = output(program, "--help").partition("Example: ")
    required = re.findall(r"(--[a-z-]+) \w+ REQUIRED", options)
    assert example.startswith(program) and required
    assert set(required) <= set(re.findall(r"--[a-z-]+", example)) <= set(re.findall(r"--[a-z-]+", options))


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("deepscale su", ["submit", "suspend"]),
        ("deepscale logs smol --t", ["--tail", "--timestamps"]),
        ("deepscale generate m --dtype f", ["float32", "float16"]),
        ("deepscale list -o ", ["text", "json"]),
        ("topoassign --output h", ["hostfile"]),
        ("deepscale list --namespace ", []),
        ("deepscale run ", []),
        ("deepscale run -'/ ", []),
    ],
)
def test_verbs_flags_and_choices_are_completed_and_files_are_left_to_the_shell(line, offers):
    assert completions(line) == offers


def test_the_trainers_help_shows_how_to_start_it():
    assert "Example: deepscale run" in output("deepscale-trainer", "--help")


def test_completion_takes_the_shells_name_as_kubectls_does():
    for shell in ("bash", "zsh"):
        assert output("deepscale", "completion", shell) == output("deepscale", "completion")
    refused = subprocess.run(["deepscale", "completion", "fish"], capture_output=True, text=True)
    assert refused.returncode != 0 and "bash" in refused.stderr


def test_tokenize_has_help_without_its_libraries_and_names_them(tmp_path):
    bare = ["bash", "-c", 'python -S "$(command -v deepscale-tokenize)" "$@"', "-"]
    assert "Example:" in output(*bare, "--help")
    assert output(*bare, "--version") == output("deepscale", "--version")
    flags = ["a.txt", "--model=m", "--sequence-length=8", "--output=a.npy"]
    done = subprocess.run([*bare, *flags], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1 and "pip install transformers" in done.stderr
