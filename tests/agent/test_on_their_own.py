"""What the agents of a user's program do while no operator calls them."""

import time

import pytest
from cluster import wait_until
from support.agent_protocol import reserve_port
from support.agents import HALT_AFTER, WRITER, await_quiet_for
from support.training import is_running


def test_nodes_go_on_without_the_operator_and_halt_once_a_peer_is_lost_too(bench, tmp_path):
    *island, lost = agents = [bench.agent(WRITER) for _ in range(4)]
    bench.run(agents)
    ranks = [bench.rank(number) for number in range(3)]
    await_quiet_for(island[0], 2 * HALT_AFTER)
    assert [agent.status()["state"] for agent in agents] == ["running"] * 4

    lost.process.kill()
    wait_until(lambda: not any(map(is_running, ranks)), "the ranks to be killed")
    assert [agent.status()["state"] for agent in island] == ["idle"] * 3
    assert not (tmp_path / "saved").exists()
    assert "killed the ranks, because this node is cut off" in island[-1].process.stdout.readline()
    bench.run(island, attempt=2)
    assert island[-1].status()["state"] == "running"


def test_one_node_halts_only_if_the_api_server_falls_silent_as_well(bench):
    operator = bench.silence(bench.listener())
    fading = bench.listener()
    servers = {
        "falls silent": fading.getsockname()[1],
        "is down": reserve_port(bench),
        "was never in reach": bench.silence(bench.listener()),
    }
    agents = {name: bench.agent(WRITER, f"--api-server=127.0.0.1:{port}") for name, port in servers.items()}
    fading.accept()[0].close()
    bench.silence(fading)
    began = time.monotonic()
    for agent in agents.values():
        bench.run([agent], operator)
    agents.pop("falls silent").await_state("idle")
    halted_after = time.monotonic() - began
    for name, agent in agents.items():
        await_quiet_for(agent, halted_after + 1)
        assert agent.status()["state"] == "running", name


def test_a_node_that_was_given_up_learns_so_from_the_operator(bench):
    operator = bench.operator(ended_attempt=1)
    wanted, given_up = bench.agent(WRITER), bench.agent(WRITER, output="away from its lease")
    bench.run([wanted], operator, attempt=2)
    bench.run([given_up], operator, attempt=1)
    given_up.await_state("idle")
    assert wanted.status()["state"] == "running"


def test_a_success_outlasts_its_nodes(bench, tmp_path):
    script = "echo $RANK >> ran; until [ $RANK != 0 -o -e end ]; do sleep 0.05; done"
    first, *others = agents = [bench.agent(script) for _ in range(3)]
    bench.run(agents)
    wait_until(lambda: first.status().get("finishedAfter") == 2, "rank 0's agent to hear of the others")
    for agent in others:
        agent.process.kill()
    await_quiet_for(first, 2 * HALT_AFTER)
    assert first.await_state("running")["finishedAfter"] == 2
    (tmp_path / "end").touch()
    first.await_state("succeeded")
    first.process.terminate()
    first.process.wait(60)

    replacements = [bench.agent(script) for _ in range(2)]
    bench.run(replacements, attempt=2)
    for agent in replacements:
        agent.await_state("succeeded")
    assert sorted((tmp_path / "ran").read_text().split()) == ["0", "1", "2"]


def test_a_success_of_only_some_nodes_is_none(bench):
    agents = [bench.agent("exit $RANK") for _ in range(2)]
    for attempt in (1, 2, 3):
        bench.run(agents, attempt=attempt)
        agents[0].await_state("succeeded")
        assert agents[1].await_state("failed")["attempt"] == attempt


UNPACK = "mkdir code; cd code; printf main.py > .draft; touch main.py; mv .draft .deepscale-files"


@pytest.mark.parametrize(
    ("script", "lost"),
    [
        ("mkdir empty; echo {} > metrics.jsonl", None),
        ("touch model.pt", "model.pt"),
        (f"{UNPACK}; mkdir __pycache__; touch __pycache__/main.pyc", None),
        (f"{UNPACK}; touch model.pt", "code/model.pt"),
        ("mkdir step-1; touch step-1/state; sleep 999", "step-1/state"),
    ],
)
def test_a_result_in_a_folder_that_vanishes_fails_the_job(bench, script, lost):
    agent = bench.agent(f"cd $DEEPSCALE_OUTPUT_DIR; echo hello; {script}", "--output-vanishes")
    bench.run([agent])
    status = agent.await_state("failed" if lost else "succeeded")
    if lost:
        assert status["failure"]["code"] == 78
        assert f"wrote {lost} to its output folder" in status["failure"]["message"]
