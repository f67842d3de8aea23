"""The examples in the docs and the README, and the demo."""

import re

import pytest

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
