"""The real launchers under `deepscale run`, two nodes of two slots each."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster import wait_until
from support.programs import AWKWARD, LAUNCHERS, SCRIPTS, notes, program
from support.training import finish, is_running, run_job, start_job

REPORT = ["python", str(SCRIPTS / "report.py")]
INPUTS = {"text": {"type": "string", "value": "unset"}}
# As people have them from elsewhere.
MPI_FLAGS = ["-np", "1", "-bind-to", "none", "--map-by", "node", "-x", "PASSED=on", "--hostfile", "hosts"]
FLAGS = {"mpi4": MPI_FLAGS, "mpi5": MPI_FLAGS, "accelerate": ["--cpu"]}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """For each launcher, a job that is interrupted and one whose last rank fails, side by side."""
    folder = tmp_path_factory.mktemp("launchers")

    def interrupt(launcher):
        command = [*REPORT, "{inputs.text}", "--at={localRank}" if launcher != "node" else "", "[a,b]"]
        env = {"THEN": "wait", "CUDA_VISIBLE_DEVICES": "6,7"}
        manifest = program(f"stop-{launcher}", command, launcher, env, nodes=2, slotsPerNode=2, inputs=INPUTS)
        output = folder / f"runs/stop-{launcher}"
        with start_job(folder, manifest, f"--input=text={AWKWARD}") as process:
            try:
                wait_until(lambda: process.poll() or len(notes(output, "started")) == 4, "four ranks", 300)
            finally:
                process.send_signal(signal.SIGINT)
            return output, finish(process, 130)

    def fail(launcher):
        recovery = {"fatalExitCodes": [42], "maxRestarts": 0}
        manifest = program(
            f"fail-{launcher}", REPORT, launcher, {"THEN": "fail"}, slotsPerNode=2, recovery=recovery
        )
        if launcher in FLAGS:
            manifest["spec"]["launcherArgs"] = FLAGS[launcher]
        return folder / f"runs/fail-{launcher}", run_job(folder, manifest, code=1)

    with ThreadPoolExecutor(4) as pool:
        yield {
            (each.__name__, name): pool.submit(each, name) for name in LAUNCHERS for each in (interrupt, fail)
        }


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_rank_gets_its_place_and_an_awkward_input_as_one_argument(runs, launcher):
    output, printed = runs["interrupt", launcher].result()
    slots = 4 if launcher.startswith("mpi") else 2
    own_mark = {
        "node": "TORCHELASTIC_RUN_ID",
        "deepspeed": "CROSS_RANK",
        "accelerate": "ACCELERATE_MIXED_PRECISION",
    }
    assert len(notes(output, "started")) == 4, printed
    for rank, seen in enumerate(notes(output, "started")):
        at = f"--at={rank % slots}" if launcher != "node" else ""
        assert seen["arguments"] == [AWKWARD, at, "[a,b]"]
        places = [seen["variables"][name] for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE")]
        assert list(map(int, places)) == [rank, rank % slots, rank // slots, 4]
        assert seen["variables"]["CUDA_VISIBLE_DEVICES"] == "6,7"
        assert own_mark.get(launcher, "RANK") in seen["variables"]
        assert seen["variables"].get("OMPI_COMM_WORLD_RANK") == (str(rank) if slots == 4 else None)
        assert f"[rank {rank - rank % 2 if launcher == 'node' else rank}] this is {rank}" in printed
    assert not list(output.parents[1].rglob("hacked"))


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_jobs_ranks_share_a_rendezvous_key_that_no_other_job_has(runs, launcher):
    [one], [other] = (
        {
            seen["variables"]["DEEPSCALE_RENDEZVOUS_KEY"]
            for seen in notes(runs[job, launcher].result()[0], "started")
        }
        for job in ("interrupt", "fail")
    )
    assert len(bytes.fromhex(one)) == 32 and one != other


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_every_rank_gets_sigterm_and_may_finish_after_the_others(runs, launcher):
    output, printed = runs["interrupt", launcher].result()
    assert notes(output, "saved") == [0, 1, 2, 3], printed


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_ranks_own_exit_code_counts_and_no_process_is_left(runs, launcher):
    output, printed = runs["fail", launcher].result()
    verdict = printed.partition("deepscale: ")[2]
    assert verdict.startswith("rank 1 on node 0 exited with code 42: ") and "last words" in verdict, printed
    assert not any(is_running(seen["pid"]) for seen in notes(output, "started"))


@pytest.mark.parametrize("launcher", ["mpi4", "mpi5"])
def test_mpiruns_flags_for_placement_give_way_and_the_others_count(runs, launcher):
    output, printed = runs["fail", launcher].result()
    assert [seen["variables"]["PASSED"] for seen in notes(output, "started")] == ["on", "on"], printed


def test_accelerate_does_not_pin_all_ranks_to_the_same_cores(runs):
    output, printed = runs["fail", "accelerate"].result()
    given = [seen["variables"] for seen in notes(output, "started")]
    assert [(each["KMP_BLOCKTIME"], each.get("KMP_AFFINITY")) for each in given] == [("1", None)] * 2, printed


def test_a_launcher_that_is_told_to_start_too_few_ranks_fails_the_job(tmp_path):
    manifest = program("job", ["true"], "deepspeed", slotsPerNode=2, launcherArgs=["--num_gpus=1"])
    assert "deepspeed started 1 rank, but the job has 2" in run_job(tmp_path, manifest, code=1)


def test_deepspeed_discovers_its_ranks_through_mpi(tmp_path):
    manifest = program(
        "job", ["python", str(SCRIPTS / "discover.py")], "mpi5", nodes=2, recovery={"maxRestarts": 0}
    )
    assert run_job(tmp_path, manifest).count("discovered; the sum is 3") == 2
