"""The manual agrees with the code."""

import re

from docs.reference import CHECKOUT

from docs import reference

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *DOCS.rglob("*.md")]


def sources(*folders):
    files = [file for folder in folders for file in (CHECKOUT / folder).rglob("*")]
    return "\n".join(file.read_text() for file in files if file.suffix in (".cpp", ".py", ".tpl", ".yaml"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_job_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run ./dev format"


def test_every_link_leads_somewhere():
    links = [
        (page, page.parent / path if path else page, anchor)
        for page in [*PAGES, CHECKOUT / "CHANGELOG.md"]
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text())
    ]
    assert links
    for page, target, anchor in links:
        assert target.exists() and (not anchor or anchor in anchors(target)), (page, target, anchor)


def test_the_tests_that_the_security_page_names_exist():
    tests = sources("tests")
    defined = re.findall(r"^def (test_\w+)", tests, re.MULTILINE)
    defined += map(".".join, re.findall(r"^TEST(?:_F)?\((\w+),\s+(\w+)\)", tests, re.MULTILINE))
    named = re.findall(r"`(test_\w+|[A-Z]\w+\.[A-Z]\w+)`", (DOCS / "security.md").read_text())
    assert named and set(named) - set(defined) == set()


def test_the_messages_that_troubleshooting_quotes_exist():
    code = re.sub(r'"\s+"', "", sources("cli", "helm", "lib", "operator", "trainer-image"))
    quoted = re.findall(r'^\| "(.+?)"', (DOCS / "troubleshooting.md").read_text(), re.MULTILINE)
    assert quoted and [message for message in quoted if message not in code] == []


def test_the_readme_links_every_page_and_the_manual_stays_short():
    readme = (CHECKOUT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(CHECKOUT)})" not in readme] == []
    assert len(readme) > 6000, "examples and tests train on it"
    assert sum(len(page.read_text().split()) for page in PAGES if page != reference.PAGE) <= 20_000


def test_the_sources_that_the_manual_names_exist():
    path = r"`((?:bench|cli|examples|helm|lib|operator|python|tests|tools|trainer-image)/[\w./-]*)`"
    named = {name for page in PAGES for name in re.findall(path, page.read_text())}
    assert named and [name for name in named if not (CHECKOUT / name).exists()] == []


def test_the_pages_that_the_sources_name_exist():
    named = set(
        re.findall(r"docs/([\w-]+\.md)", sources("cli", "examples", "helm", "lib", "operator", "tools"))
    )
    assert named and [name for name in named if not (DOCS / name).exists()] == []


def test_the_trainers_page_lists_every_preset():
    code = sources("lib/model/families")
    presets = re.findall(r'(?:trunk_preset\(|\{)"([a-z][\w.-]+)", (?:\{\d|Json::|lite|"\w*", \d)', code)
    page = (DOCS / "trainer.md").read_text()
    assert len(presets) > 35 and [name for name in presets if f"`{name}`" not in page] == []
