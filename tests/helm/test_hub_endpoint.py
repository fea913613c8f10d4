"""The chart's hubEndpoint."""

import json

from support.chart import render


def test_it_becomes_a_default_variable_beside_the_others():
    objects = render("--set=hubEndpoint=http://mirror:80", "--set=jobDefaults.env[0].name=A")
    [container] = objects["Deployment", "deepscale-operator"]["spec"]["template"]["spec"]["containers"]
    [flag] = [each for each in container["args"] if each.startswith("--job-defaults=")]
    wanted = [{"name": "HF_ENDPOINT", "value": "http://mirror:80"}, {"name": "A"}]
    assert json.loads(flag.partition("=")[2])["env"] == wanted
