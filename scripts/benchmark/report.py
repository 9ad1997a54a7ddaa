"""Results as a line, a table and a chart."""

import math
import re
from dataclasses import dataclass
from html import escape
from pathlib import Path

NEAR_FLOOR = 1.15
COLOURS = {"": "#2b7bba", "at the floor": "#8fb8d8", "missed": "#d9822b"}


@dataclass
class Row:
    title: str
    ours: float
    peer: str
    theirs: float | None
    goal: float
    floor_name: str
    floor: float | None
    # The server's peak, in MiB.
    memory: float | None

    @property
    def ratio(self) -> float | None:
        return self.theirs / self.ours if self.theirs else None

    @property
    def verdict(self) -> str:
        """Empty if the goal is met. The usual goal also yields to a floor, unless a peer is faster."""
        if self.ratio is None or self.ratio >= self.goal:
            return ""
        is_at_floor = self.goal <= 2 and self.ratio >= 1 and self.ours <= NEAR_FLOOR * (self.floor or 0)
        return "at the floor" if is_at_floor else "missed"


def seconds(value: float) -> str:
    return f"{value:.3f}" if value < 1 else f"{value:.2f}"


def cells(row: Row) -> list[str]:
    peer = row.peer.replace("|", "+")
    return [
        row.title,
        seconds(row.ours),
        f"{seconds(row.theirs)} {peer}" if row.theirs else "",
        f"{row.ratio:.2f}" if row.ratio else "",
        f"{row.goal:g}" + (row.verdict and f", {row.verdict}"),
        f"{seconds(row.floor)} {row.floor_name}" if row.floor else "",
        f"{row.memory:.0f}" if row.memory else "",
    ]


def line(row: Row) -> str:
    return "  ".join(cell.ljust(width) for cell, width in zip(cells(row), (42, 6, 30, 6, 16, 20, 0), strict=True))


def chart(rows: list[Row]) -> str:
    """A bar for each job, from 1x, on a scale of powers of two."""
    left, octave, step, top = 300, 62, 16, 44
    height = top + step * len(rows) + 8

    def x(ratio: float) -> float:
        return left + octave * (math.log2(min(max(ratio, 0.25), 64)) + 2)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="860" height="{height}" style="font:11px sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="16" font-size="13">Times faster than the best peer. The tick is the goal; '
        "a pale bar is at its floor, and an orange one is a miss.</text>",
    ]
    for mark in (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64):
        parts.append(f'<path d="M{x(mark):.0f} {top - 4}V{height}" stroke="{"#555" if mark == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x(mark):.0f}" y="{top - 8}" text-anchor="middle">{mark:g}x</text>')
    for number, row in enumerate(rows):
        y, (start, end) = top + step * number, sorted((x(1), x(row.ratio or 1)))
        colour = COLOURS[row.verdict]
        parts.append(f'<text x="{left - 8}" y="{y + 11}" text-anchor="end">{escape(row.title)}</text>')
        parts.append(f'<rect x="{start:.0f}" y="{y + 2}" width="{end - start:.0f}" height="11" fill="{colour}"/>')
        parts.append(f'<path d="M{x(row.goal):.0f} {y + 1}v13" stroke="black"/>')
        parts.append(f'<text x="{max(end, x(row.goal)) + 5:.0f}" y="{y + 11}">{row.ratio or 1:.1f}</text>')
    return "\n".join([*parts, "</svg>\n"])


def write_docs(rows: list[Row], docs: Path) -> None:
    heading = ["Input: job", "tarview", "Best peer", "Ratio", "Goal", "Floor", "Server MiB"]
    table = "".join(f"| {' | '.join(row)} |\n" for row in [heading, ["---"] * len(heading), *map(cells, rows)])
    page = docs / "performance.md"
    page.write_text(re.sub(r"(?m)^\| Input: job .*\n(\|.*\n)*", lambda _: table, page.read_text()))
    (docs / "performance.svg").write_text(chart([row for row in rows if row.ratio]))
