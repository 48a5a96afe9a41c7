"""Results as an SVG: a row for each, grouped by workload, and a column of bars for each figure."""

from __future__ import annotations

from collections.abc import Callable
from html import escape

from .meter import Result

COLUMNS: list[tuple[str, str, Callable[[float], str]]] = [
    ("rows_per_s", "Rows a second", lambda value: f"{value:,.0f}"),
    ("cpu_us_per_row", "CPU a row", lambda value: f"{value:,.1f} µs"),
    ("peak_mb", "Peak memory", lambda value: f"{value:,.0f} MB"),
]
MARGIN, LABELS, BAR, COLUMN, ROW = 16, 170, 160, 235, 20
BASELINE, OTHER = "#9aa3ad", "#0b6fb8"


def text(x: float, y: float, content: str, weight: str = "normal") -> str:
    return f'<text x="{x:.1f}" y="{y + 14}" font-weight="{weight}">{escape(content)}</text>'


def draw(results: list[Result]) -> str:
    """Bars start at zero, and all those of a column have one scale."""
    lefts = [MARGIN + LABELS + number * COLUMN for number in range(len(COLUMNS))]
    parts = [text(left, MARGIN, title, "bold") for left, (_, title, _) in zip(lefts, COLUMNS)]
    y = MARGIN + ROW
    for workload in dict.fromkeys(result.workload for result in results):
        parts.append(text(MARGIN, y, workload, "bold"))
        for result in (result for result in results if result.workload == workload):
            y += ROW
            parts.append(text(MARGIN + 10, y, result.name))
            for left, (figure, _, spell) in zip(lefts, COLUMNS):
                longest = max(other.median[figure] for other in results) or 1
                length = BAR * result.median[figure] / longest
                colour = OTHER if result.baseline else BASELINE
                parts.append(f'<rect x="{left}" y="{y + 3}" width="{length:.1f}" height="14" fill="{colour}"/>')
                parts.append(text(left + length + 5, y, spell(result.median[figure])))
        y += ROW + 8
    width, height = lefts[-1] + COLUMN, y + 8
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328" role="img">',
        "<title>Rate, CPU a row and peak memory, by workload</title>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>', *parts, "</svg>",
    ])
