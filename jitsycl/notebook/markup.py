"""Builds HTML. Whatever did not come from here is escaped."""

import html
from collections.abc import Iterable, Mapping

_LEFT = "text-align:left"


class Markup(str):
    """Text that is HTML already."""


def _escaped(thing: object) -> str:
    return thing if isinstance(thing, Markup) else html.escape(str(thing))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An underscore in an attribute's name stands for a hyphen."""
    listed = "".join(
        f' {key.replace("_", "-")}="{html.escape(str(value))}"' for key, value in attributes.items()
    )
    return Markup(f"<{name}{listed}>{''.join(map(_escaped, children))}</{name}>")


def card(title: str, *parts: object) -> Markup:
    # The class keeps MathJax from typesetting what lies between two dollar signs.
    return tag("div", tag("b", title), *parts, **{"class": "tex2jax_ignore mathjax_ignore"})


def facts(pairs: Mapping[str, object]) -> Markup:
    """Those that are None are left out."""
    known = [(name, value) for name, value in pairs.items() if value is not None]
    return tag("table", *(tag("tr", tag("th", n, style=_LEFT), tag("td", v, style=_LEFT)) for n, v in known))


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> Markup:
    lines = [tag("tr", *(tag("td", cell, style=_LEFT) for cell in row)) for row in rows]
    return tag("table", tag("tr", *(tag("th", cell, style=_LEFT) for cell in header)), *lines)


def folded(summary: str, text: str) -> Markup:
    return tag("details", tag("summary", summary), tag("pre", text, style="max-height:30em;overflow:auto"))
