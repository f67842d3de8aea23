"""Draws a profile's timeline as SVG."""

import itertools

from jitsycl.notebook.markup import Markup, tag
from jitsycl.runtime.profiling import Record
from jitsycl.units import format_seconds

_WIDTH, _LABELS, _ROW, _AXIS, _MOST_ROWS, _LONGEST_LABEL = 560, 190, 20, 24, 24, 26
_COLOURS = {"kernel": "#0072b2", "copy": "#e69f00", "fill": "#009e73"}
_HOST_COLOUR = "#999999"


def _bars(records: list[Record], origin: float, scale: float) -> list[tuple[float, float, list[Record]]]:
    """Records less than a pixel apart share a bar, so that a long run does not swell the notebook."""
    bars: list[tuple[float, float, list[Record]]] = []
    for record in records:
        left = (record.start - origin) * scale
        right = left + max(1.0, record.duration * scale)
        if bars and left < bars[-1][1] + 1:
            bars[-1][2].append(record)
            bars[-1] = bars[-1][0], max(right, bars[-1][1]), bars[-1][2]
        else:
            bars.append((left, right, [record]))
    return bars


def _label(record: Record, numbered: bool) -> str:
    if record.kind in ("compile", "build"):
        return record.kind
    queue = f" ({record.track.partition(':')[0]})" * numbered
    return record.name[: _LONGEST_LABEL - len(queue)] + queue


def _text(words: str, x: float, y: float, anchor: str) -> Markup:
    return tag("text", words, x=round(x), y=round(y), text_anchor=anchor, fill="currentColor")


def timeline(records: list[Record]) -> Markup:
    """A row for each name and queue. `records` are in order of their starts, and there is one at least."""
    origin = records[0].start
    span = max(record.start + record.duration for record in records) - origin or 1e-6
    numbered = len({record.track for record in records} - {"host"}) > 1
    rows: dict[str, list[Record]] = {}
    for record in records:
        label = _label(record, numbered)
        rows.setdefault(label if label in rows or len(rows) < _MOST_ROWS else "others", []).append(record)
    shapes, bottom = [], len(rows) * _ROW
    for x, fraction in ((_LABELS + _WIDTH * n / 4, n / 4) for n in range(5)):
        shapes.append(tag("line", x1=x, x2=x, y1=0, y2=bottom + 4, stroke="currentColor", opacity=0.2))
        shapes.append(_text(format_seconds(span * fraction) if fraction else "0", x, bottom + 17, "middle"))
    for top, (label, own) in zip(itertools.count(0, _ROW), rows.items()):
        shapes.append(_text(label, _LABELS - 8, top + 14, "end"))
        for left, right, merged in _bars(own, origin, _WIDTH / span):
            first, spent = merged[0], format_seconds(sum(record.duration for record in merged))
            tip = tag("title", f"{len(merged)} of " * (len(merged) > 1) + f"{first.name}: {spent}")
            box = {"x": round(_LABELS + left, 1), "y": top + 3, "width": round(right - left, 1), "height": 14}
            shapes.append(tag("rect", tip, fill=_COLOURS.get(first.kind, _HOST_COLOUR), **box))
    size = {"width": _LABELS + _WIDTH + 40, "height": bottom + _AXIS}
    return tag("div", tag("svg", *shapes, font_size=12, font_family="sans-serif", role="img", **size))
