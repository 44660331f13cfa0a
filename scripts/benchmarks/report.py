"""Measurements as Markdown tables and as a chart."""

import os
import platform
import re
from dataclasses import dataclass
from html import escape
from importlib.metadata import version
from pathlib import Path

from .servers import SERVERS

COLOURS = {
    "toolmend": "#d9480f",
    "mcp": "#1c7ed6",
    "fastmcp": "#74c0fc",
    "floor": "#adb5bd",
}


@dataclass
class Row:
    """One measure across the servers that have it."""

    name: str
    unit: str
    values: dict[str, float]
    # How many times better than `rival` toolmend should be.
    target: float | None = None
    rival: str = "mcp"
    charted: bool = False

    def ratio(self) -> float:
        ratio = self.values[self.rival] / self.values["toolmend"]
        return 1 / ratio if self.unit == "calls/s" else ratio

    def cells(self) -> list[str]:
        values = [figure(self.values.get(server)) for server in SERVERS]
        has_ratio = self.values.get("toolmend") and self.rival in self.values
        ratio = f"{self.ratio():.1f}×" if has_ratio else ""
        target = f"{self.target:g}×" if self.target else ""
        if self.target and self.ratio() < self.target:
            target += ", **missed**"
        return [f"{self.name}, {self.unit}", *values, ratio, target]


@dataclass
class Bound:
    """A figure of toolmend's, held to a multiple of a baseline."""

    name: str
    unit: str
    value: float
    baseline_name: str
    baseline: float
    at_most: float

    def cells(self) -> list[str]:
        ratio = self.value / self.baseline
        baseline = f"{figure(self.baseline)} {self.baseline_name}"
        target = f"{self.at_most:g}×" + (", **missed**" if ratio > self.at_most else "")
        name = f"{self.name}, {self.unit}"
        return [name, figure(self.value), baseline, f"{ratio:.2f}×", target]


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def tables(rows: list[Row], bounds: list[Bound]) -> str:
    servers = ["toolmend", "`mcp`", "`fastmcp`", "Floor"]
    beside = ["Measure", *servers, "Better by", "Target"]
    alone = ["Measure", "toolmend", "Baseline", "Ratio", "At most"]
    parts = [
        table(beside, [row.cells() for row in rows]),
        table(alone, [bound.cells() for bound in bounds]),
        machine(),
    ]
    return "\n".join(parts)


def machine() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    kernel = ".".join(platform.release().split(".")[:2])
    return (
        f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}, "
        f"{memory:.0f} GB, Linux {kernel}; Python {platform.python_version()}, "
        f"`mcp` {version('mcp')}, `fastmcp` {version('fastmcp')}.\n"
    )


def replace_section(page: Path, name: str, text: str) -> None:
    start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->"
    before, rest = page.read_text().split(start)
    page.write_text(before + start + text + end + rest.split(end)[1])


def chart(rows: list[Row]) -> str:
    """A panel of bars for each charted row, two abreast, each on a scale from zero."""
    panels = [panel(row) for row in rows if row.charted]
    placed = [
        f'<g transform="translate({16 + index % 2 * 420} {16 + index // 2 * 120})">\n{text}</g>'
        for index, text in enumerate(panels)
    ]
    size = f'width="856" height="{16 + (len(panels) + 1) // 2 * 120}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *placed, "</svg>\n"])


def panel(row: Row) -> str:
    better = "more" if row.unit == "calls/s" else "less"
    title = escape(f"{row.name.replace('`', '')}, {row.unit}")
    text = (
        f'<text y="12" font-weight="bold">{title} '
        f'<tspan font-weight="normal" fill="#666">({better} is better)</tspan></text>\n'
    )
    for index, (server, value) in enumerate(row.values.items()):
        top, width = 24 + index * 20, max(1, 260 * value / max(row.values.values()))
        text += (
            f'<text x="66" y="{top + 12}" text-anchor="end">{server}</text>'
            f'<rect x="72" y="{top}" width="{width:.0f}" height="15" fill="{COLOURS[server]}"/>'
            f'<text x="{78 + width:.0f}" y="{top + 12}">{figure(value)}</text>\n'
        )
    return text
