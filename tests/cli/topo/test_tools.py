"""topoassign, topoeval and topoviz on saved clusters."""

import json
import socket
import subprocess
from xml.etree import ElementTree

import pytest
import yaml
from support.nodes import LEVELS, eight_nodes, hostile_cluster, listing, node, pod, run, small_cluster

ASSIGN = "topoassign -t 8 -p 2 -d 2"


def answer(command, items):
    return json.loads(run(f"{command} -o json", items))


def complaint(command, text=""):
    done = subprocess.run(command.split(), input=text, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done
    return done.stderr


def test_topoassign_takes_only_free_nodes():
    items = [
        *eight_nodes(),
        pod("running", "gpu-0"),
        pod("ended", "gpu-4", phase="Succeeded"),
        pod("without-gpus", "gpu-5", gpus=0),
    ]
    assert answer(ASSIGN, items) == {
        "nodes": ["gpu-4", "gpu-5", "gpu-6", "gpu-7"],
        "cost": 0.5,
        "worstTier": 1,
    }
    assert run(f"{ASSIGN} --pp-weight 3 -o hostfile", items) == "".join(
        f"gpu-{n} slots=8\n" for n in (4, 6, 5, 7)
    )
    assert "stays under leaf-3" in run(ASSIGN, items)


def test_without_gpus_a_node_is_free_if_only_daemons_run_on_it():
    items = [node(name, [], gpus=0) for name in "ab"]
    items += [pod("work", "a", gpus=0), pod("logs", "b", gpus=0, ownerReferences=[{"kind": "DaemonSet"}])]
    assert answer("topoassign -t 1 -p 1 -d 1 -n 1", items)["nodes"] == ["b"]


@pytest.mark.parametrize(
    "flags, label",
    [
        ("-i x", "node.kubernetes.io/instance-type"),
        ("-r x", "topology.kubernetes.io/region"),
        ("--az x", "topology.kubernetes.io/zone"),
        ("-l pool=x", "pool"),
        ("--within row", "row"),
    ],
)
def test_topoassign_filters(flags, label):
    items = [
        *eight_nodes(),
        node("wanted", ["core", "spine-0", "leaf-0"], {label: "x"}, taints=[{"key": "k"}]),
    ]
    assert answer(f"topoassign -t 8 -p 1 -d 1 --tolerate k {flags}", items)["nodes"] == ["wanted"]


def test_levels_name_other_labels():
    items = [node(f"n{n}", [], {"row": "r", "rack": str(n % 2)}) for n in range(4)]
    assert answer(f"{ASSIGN} --levels row,rack", items)["nodes"] == ["n0", "n2", "n1", "n3"]


def test_every_form_of_a_node_list_is_read(tmp_path):
    nodes = eight_nodes()
    bare = [{key: value for key, value in each.items() if key != "kind"} for each in nodes]
    for contents in (
        yaml.safe_dump(json.loads(listing(nodes))).encode(),
        yaml.safe_dump_all(nodes).encode(),
        json.dumps({"kind": "NodeList", "items": bare}).encode(),
        (listing(nodes) + "\n" + listing([])).encode(),
        listing(nodes).encode("utf-16"),
    ):
        (tmp_path / "nodes").write_bytes(contents)
        printed = subprocess.check_output([*ASSIGN.split(), "--from", tmp_path / "nodes"], text=True)
        assert printed == run(ASSIGN, nodes)


def test_topoeval_knows_a_deepscale_job_by_its_name():
    report = answer("topoeval llama", small_cluster())
    assert [(each["name"], each["edgesByTier"]) for each in report["routes"]] == [
        ("ring 0", [2]),
        ("ring 1", [0, 2]),
        ("ring 2", [0, 0, 2]),
        ("pipeline 0>1", [0, 0, 2]),
        ("pipeline 1>2", [0, 1, 1]),
    ]
    assert (report["cost"], report["worstTier"], report["bestCost"]) == (7.75, 2, 5.5)
    assert "would cost 5.5 in a better order" in run("topoeval llama", small_cluster())


def test_topoeval_ranks_other_pods_by_their_numbers():
    names = ["bert-master-0", "bert-worker-1", "bert-worker-2", "bert-worker-10"]
    items = [
        *eight_nodes(),
        pod("bert-launcher-x", "gpu-7"),
        pod("bert2-worker-0", "gpu-6"),
        pod("bert-large-worker-0", "gpu-5"),
    ]
    items += reversed([pod(name, f"gpu-{n}") for n, name in enumerate(names)])
    report = answer("topoeval bert -t 8 -p 2 -d 2", items)
    assert (report["pods"], report["cost"], report["bestCost"]) == (names, 0.5, 0.5)


def test_topoviz_draws_the_tree_in_a_terminal():
    spare = pod("llama-spare-1", "gpu-7", labels={"deepscale.io/job": "llama"})
    printed = run("topoviz llama", [*small_cluster(), spare])
    for line in (
        "core  0/8 free  crossed by ring 2",
        "│     └─ gpu-3  busy  default/notebook",
        "gpu-7  spare",
    ):
        assert line in printed
    assert "100 nodes, 100 free. No topology labels" in run(
        "topoviz", [node(f"n{n}", []) for n in range(100)]
    )


def test_names_stay_text():
    for command in ("topoviz llama", "topoeval llama"):
        printed = run(command, hostile_cluster())
        assert "\x1b" not in printed and "\\u001b[2J\\u000a]]>" in printed
    image = ElementTree.fromstring(run("topoviz llama -o svg", hostile_cluster()))
    tags = {each.tag.partition("}")[2] for each in image.iter()}
    assert tags == {"svg", "style", "g", "title", "rect", "circle", "path", "text"}
    assert "</script></title><img src=x" in "".join(image.itertext())


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "has no nodes"),
        (listing([]), "has no nodes"),
        (listing(eight_nodes())[:500], "the JSON is cut short"),
        (yaml.safe_dump(json.loads(listing(eight_nodes())))[:-11], "may be cut short"),
        ("NAME STATUS\ngpu-0 Ready\n", "is not a list of nodes"),
        ('{"kind": "Deployment"}', "has no nodes"),
        ('{"kind": "List", "items": [3]}', "item 1 has no kind"),
        (listing([{"kind": "Node"}]), "without a name"),
        (listing([node("n", []) | {"kind": "node"}]), 'its kind is "node"'),
        (listing(eight_nodes() * 2), "lists the node gpu-0 twice"),
        (listing([node("n", [7])]), f"the label {LEVELS[0]} of node n is not text"),
    ],
    ids=lambda value: value[:24],
)
def test_a_faulty_node_list_gets_one_line(text, cause):
    line = complaint("topoviz --from -", text)
    assert line.startswith("topoviz: standard input: ") and cause in line


@pytest.mark.parametrize(
    "command, cause",
    [
        ("topoassign -t 8 -p 2", "--dp-degree is required"),
        ("topoassign -t 0 -p 1 -d 1", "must be a count"),
        ("topoassign -t 3 -p 1 -d 1", "is 3 ranks, which do not fill nodes of 8"),
        ("topoassign -t 999999 -p 999999 -d 999999", "more than any cluster holds"),
        (f"{ASSIGN} --pp-weight nan", "must be a number"),
        (ASSIGN, "needs 4 nodes with 8 GPUs, 1 is free. Of the others: 7 busy"),
        ("topoeval llama -t 8 -p 2 -d 2", "is 32 ranks, but 6 pods of 8 hold 48"),
        ("topoeval gpt", "no pod's name starts with gpt"),
        ("topoeval llama --namespace other", "in namespace other"),
        ("topoviz -p 2", "Name one"),
        ("topoviz -o x.png", "must be text, html, svg, json or a file"),
        ("topoviz --levels rakc", "no node has the label rakc"),
    ],
)
def test_a_faulty_command_gets_one_line(command, cause):
    assert cause in complaint(f"{command} --from -", listing(small_cluster()))


def test_an_unreachable_cluster_gets_one_line(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"https://{address}"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        line = complaint(f"topoviz --kubeconfig {tmp_path}/config")
    assert "cannot read the cluster" in line and address in line and "--from" in line


def test_a_job_that_has_shrunk_is_drawn_at_its_size_and_one_with_a_gap_is_refused():
    *others, fifth, sixth, notebook = small_cluster()
    fourth = others.pop()
    assert "3 nodes: tensor 8, pipeline 3, data 1" in run("topoeval llama", [*others, notebook])
    for remaining in ([*others, fourth], [*others[:-2], fifth, sixth]):
        done = subprocess.run(
            ["topoeval", "llama", "--from", "-"], input=listing(remaining), capture_output=True, text=True
        )
        assert "some ranks of llama have no pod yet" in done.stderr
