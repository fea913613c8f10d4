"""Agents of different jobs and attempts, which have nothing in common but the output folder."""

import os

import pytest
from cluster import wait_until
from support.agents import WRITER, await_quiet_for
from support.training import is_running

RED = {"job": "red-uid", "name": "red/job"}
BLUE = {"job": "blue-uid", "name": "blue/job"}
WAITING = "waiting to see whether another job still uses the output folder"


def code(folder, text):
    (folder / text).mkdir()
    (folder / text / "main.sh").write_text(text)
    return f"--code={folder / text}"


def heartbeats(folder, agent):
    return list(folder.glob(f"out/.deepscale/leases/*/{agent.pod}.*"))


@pytest.mark.parametrize("holder", ["trains", "is between attempts", "has only a spare left"])
def test_a_newcomer_is_refused_before_it_writes_anything(bench, tmp_path, holder):
    first = bench.agent(f"cd {tmp_path}; {WRITER}", code(tmp_path, "red"), **RED)
    bench.run([first])
    rank = bench.rank(0)
    if holder == "is between attempts":
        bench.run([first], kind="halt")
    if holder == "has only a spare left":
        spare = bench.agent(WRITER, **RED)
        wait_until(lambda: heartbeats(tmp_path, spare), "the spare to join")
        first.process.kill()

    newcomers = [bench.agent("touch ran", code(tmp_path, f"blue-{n}"), **BLUE) for n in range(2)]
    bench.run(newcomers)
    for newcomer in newcomers:
        failure = newcomer.await_state("failed")["failure"]
        assert failure["code"] == 78 and "another job (red/job) is training in" in failure["message"]
    bench.run(newcomers, kind="exit")
    assert [newcomer.process.wait(60) for newcomer in newcomers] == [0, 0]
    assert (tmp_path / "out/code/main.sh").read_text() == "red"
    assert not [*tmp_path.rglob("ran"), *tmp_path.rglob("blue-uid"), *tmp_path.rglob("released-*")]
    assert holder != "trains" or is_running(rank)


def test_of_two_jobs_that_start_together_one_runs(bench):
    agents = [bench.agent(WRITER, **job) for job in (RED, BLUE)]
    for agent in agents:
        bench.run([agent])
    wait_until(lambda: any(agent.status()["state"] == "failed" for agent in agents), "a refusal")
    assert sorted(agent.status()["state"] for agent in agents) == ["failed", "running"]
    assert is_running(bench.rank(0))


@pytest.mark.parametrize(
    "end", ["finished, and lost a node", "deleted", "killed long ago", "killed and applied again"]
)
def test_a_successor_does_not_wait_for_a_job_that_has_ended(bench, tmp_path, end):
    agents = [bench.agent("true", **RED) for _ in range(2)]
    bench.run(agents)
    for agent in agents:
        agent.await_state("succeeded")
    if end.startswith("finished"):
        agents[1].process.kill()
        bench.run(agents[:1], kind="exit")
    for agent in agents:
        agent.process.kill() if end.startswith("killed") else agent.process.terminate()
        agent.process.wait(60)
        for file in heartbeats(tmp_path, agent) if end == "killed long ago" else []:
            os.utime(file, (1000, 1000))

    successor = bench.agent("true", **BLUE | ({"name": RED["name"]} if "again" in end else {}))
    bench.run([successor])
    successor.await_state("succeeded")
    successor.process.terminate()
    assert WAITING not in successor.process.communicate(timeout=60)[0]


def test_a_successor_waits_for_the_save_of_a_deleted_job(bench, tmp_path):
    script = """trap 'until [ -e go ]; do sleep 0.05; done; touch saved; exit' TERM
        echo $$ > pid-0; sleep 999 & wait"""
    deleted, successor = bench.agent(script, **RED), bench.agent("test -e saved", **BLUE)
    bench.run([deleted])
    bench.rank(0)
    deleted.process.terminate()
    bench.run([successor])
    assert WAITING in successor.process.stdout.readline()
    wait_until(lambda: [each.suffix for each in heartbeats(tmp_path, deleted)] == [".terminating"], "SIGTERM")
    [beat] = heartbeats(tmp_path, deleted)
    began = beat.stat().st_mtime
    wait_until(lambda: beat.stat().st_mtime > began + 3, "longer than a live job is listened to")
    (tmp_path / "go").touch()
    successor.await_state("succeeded")


def test_nodes_that_are_cut_off_together_are_killed_before_their_replacements_start(bench, tmp_path):
    island = [bench.agent(WRITER) for _ in range(2)]
    bench.run(island)
    ranks = [bench.rank(number) for number in range(2)]
    await_quiet_for(island[0], 2)
    assert all(map(is_running, ranks))

    is_alive = " || ".join(f"grep -qs '^State:.[RS]' /proc/{rank}/status" for rank in ranks)
    replacements = [bench.agent(f"! ({is_alive})") for _ in range(2)]
    bench.run(replacements, attempt=2)
    for agent in replacements:
        agent.await_state("succeeded")
    assert [agent.status()["state"] for agent in island] == ["idle"] * 2
    assert not (tmp_path / "saved").exists()

    late = bench.agent("touch late")
    bench.run([late], attempt=1)
    late.await_state("idle")
    assert "a later attempt has taken over" in late.process.stdout.readline()
    assert not (tmp_path / "late").exists()


def test_a_restart_in_place_waits_for_nothing_and_old_leases_go(bench, tmp_path):
    agents = [bench.agent("echo started; sleep 999") for _ in range(3)]
    for attempt in range(1, 5):
        bench.run(agents, attempt=attempt)
        for agent in agents:
            # One that hears of the new attempt from a neighbour first says that it has killed its ranks.
            while not (line := agent.process.stdout.readline()).endswith("] started\n"):
                assert line and "waiting" not in line
    assert sorted(path.name for path in tmp_path.glob("out/.deepscale/leases/lease-*")) == [
        "lease-3",
        "lease-4",
    ]


def test_a_deleted_job_that_is_cut_off_gives_way_when_it_is_applied_again(bench):
    earlier, again = bench.agent(WRITER, **RED), bench.agent("true", job="new-uid", name=RED["name"])
    bench.run([earlier])
    rank = bench.rank(0)
    bench.run([again])
    again.await_state("succeeded")
    assert "has taken over" in earlier.status()["failure"]["message"]
    wait_until(lambda: not is_running(rank), "its rank to end")


def test_an_empty_lease_is_taken_over(bench, tmp_path):
    leases = tmp_path / "out/.deepscale/leases"
    (leases / "heartbeats-2").mkdir(parents=True)
    (leases / "lease-2").touch()
    agent = bench.agent("true")
    (leases / "heartbeats-2/peer.idle").touch()
    bench.run([agent])

    def has_succeeded():
        (leases / "heartbeats-2/peer.idle").touch()
        return agent.status()["state"] == "succeeded"

    wait_until(has_succeeded, "the program to run")
    assert (leases / "lease-3").read_text()


def test_a_program_may_empty_its_folder_and_a_folder_without_leases_stops_no_job(bench, tmp_path):
    script = """mv out/.deepscale removed; began=$(date +%s)
        until [ -s out/.deepscale/leases/lease-1 ]; do sleep 0.05; done
        [ $(($(date +%s) - began)) -ge 3 ]  # or a slow removal would have failed"""
    (tmp_path / "odd/.deepscale").mkdir(parents=True)
    (tmp_path / "odd/.deepscale/leases").touch()
    agents = [bench.agent(script), bench.agent("true", output="odd")]
    for agent in agents:
        bench.run([agent])
        agent.await_state("succeeded")
    assert "cannot keep other jobs out of the output folder" in agents[1].process.stdout.readline()
