"""topoviz's page in a real browser. Each test leaves a screenshot in its temporary folder."""

import pytest
from support import nodes as saved
from support.browser import Browser, require


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    require()
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def show(browser, tmp_path):
    page = tmp_path / "page.html"

    def show(job, items):
        saved.run(f"topoviz {job} -o {page}", items)
        browser.open(page)
        browser.screenshot(tmp_path / "page.png")

    yield show
    assert not browser.events("Runtime.exceptionThrown")
    assert [each["request"]["url"] for each in browser.events("Network.requestWillBeSent")] == [page.as_uri()]


def test_eight_nodes_show_which_ring_crosses_what(browser, show):
    show("llama", saved.small_cluster())
    assert browser.texts(".finding span")[:3] == ["crosses core", "crosses spine-1", "stays under leaf-0"]
    assert browser.texts(".crossed b") == ["core", "spine-1"]
    assert browser.texts(".named .busy b") == ["gpu-3"] and browser.texts(".named .free b") == ["gpu-7"]

    browser.hover(".named .busy")
    assert browser.texts("#details div") == [
        "gpu-3",
        "busy",
        "core › spine-0 › leaf-1",
        "1 of 8 GPUs in use",
        "pod default/notebook",
    ]
    browser.click(".finding")
    assert browser.texts(".crossed b") == ["core"]
    assert browser.texts(".named .tile:not(.dim) b") == ["gpu-2", "gpu-4"]


def test_5000_nodes_are_folded_and_can_be_searched(browser, show):
    show("", saved.large_cluster())
    assert len(browser.texts("#tree .tile")) == 5000 and len(browser.texts(".switch")) == 1 + 5 + 25
    assert browser.evaluate("document.body.scrollHeight") < 1500
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")

    browser.click(".switch[aria-expanded=false]")
    assert len(browser.texts(".switch")) == 31 + 10
    browser.type("#search", "GPU-4321")
    assert browser.texts("#found") == ["1 found"]
    assert 0 < browser.evaluate("document.querySelector('.match').getBoundingClientRect().y") < 900
    browser.hover(".match")
    assert "cluster › core-4 › spine-4-1 › leaf-216" in browser.texts("#details div")


def test_a_pod_of_a_large_job_is_found(browser, show):
    show("llama", saved.large_cluster())
    assert len(browser.texts(".finding")) == 8 + 1
    browser.type("#search", "llama-200-")
    assert browser.texts(".match") == ["200"]


def test_names_stay_text(browser, show):
    show("llama", saved.hostile_cluster())
    browser.hover(".named .tile")
    assert browser.texts("h1") == [f"llama{saved.HOSTILE}"]
    assert browser.texts("#details div")[0] == f"{saved.HOSTILE}0"
    assert not browser.texts("img")
