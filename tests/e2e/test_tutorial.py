"""The tutorial's commands, as the page has them."""

import os
import re
import subprocess

import pytest
from cluster.errors import ClusterError
from support.chart import CHECKOUT


def blocks(language):
    page = (CHECKOUT / "docs/tutorial.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def test_the_tutorial_ends_with_a_model_that_says_what_the_page_shows(cluster, volume, apply, tmp_path):
    try:
        cluster.mirror(re.search(r"mirror (\S+)", blocks("bash")[0])[1])
    except ClusterError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no model from the hub: {error}")
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    (tmp_path / "dev").write_text(f'#!/bin/sh\nexec "{CHECKOUT}/dev" "$@"\n')
    (tmp_path / "dev").chmod(0o755)
    revive_anyway = "trap '[ $? = 0 ] || ./dev cluster revive $node' EXIT\n"
    done = subprocess.run(
        cluster.command("bash", "-euxc", revive_anyway + "".join(blocks("sh"))),
        cwd=tmp_path,
        env=os.environ | {"OMP_NUM_THREADS": "1", "HF_HOME": str(tmp_path / "hub")},
        stdout=subprocess.PIPE,
        text=True,
        timeout=1200,
    )
    print(done.stdout)
    assert done.returncode == 0
    before, after = blocks("text")
    assert done.stdout.split()[:3] == before.split()[:3]  # later words depend on how the CPU rounds
    assert f"\n{after}" in done.stdout and "NodeLost" in done.stdout
    assert min(line["step"] for line in volume.metrics("tuned") if line["attempt"] == 2) > 5
