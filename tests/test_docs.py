"""The examples in the docs and the README, and the demo."""

import functools
import inspect
import re

import pytest

import jitsycl as js
from tests.support import children

PAGES = [
    path
    for path in (children.ROOT / "README.md", *sorted(children.ROOT.glob("docs/*.md")))
    if "```python" in path.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page):
    children.run("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), prelude="")


def test_the_demo_agrees_with_numpy():
    assert "agree" in children.run("from examples.lennard_jones import main; main(4, 20)", prelude="").stdout


def test_links_lead_somewhere():
    for page in (children.ROOT / "README.md", *children.ROOT.glob("docs/*.md")):
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\(([^)#]*)#?(.*?)\)", prose):
            headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.MULTILINE)
            assert not anchor or anchor in [re.sub("[,']", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_has_every_public_name_and_true_signatures():
    text = (children.ROOT / "docs/api.md").read_text()
    assert [n for n in (*js.__all__, *js.algorithms.__all__) if not re.search(rf"[`.]{n}[`(.]", text)] == []
    calls = re.findall(r"`@?js\.([\w.]+)\((.*?)\)`", text)
    assert len(calls) > 70
    for name, listed in calls:
        actual = inspect.signature(functools.reduce(getattr, name.split("."), js)).parameters.values()
        expected = [
            (p.name, "" if p.default is p.empty else shown(p.default))
            for p in actual
            if p.name not in ("self", "ignored", "properties")
        ]
        assert re.findall(r"(\w+)(?:=([^,]+))?", listed) == expected, name


def shown(default):
    return getattr(default, "name", None) or getattr(default, "__name__", repr(default).replace("'", '"'))
