"""Measurements as Markdown tables and as a chart."""

import os
import platform
import re
from dataclasses import dataclass
from html import escape
from importlib.metadata import version
from pathlib import Path

from .servers import RELEASED, SERVERS

COLOURS = {
    "toolmend": "#d9480f",
    RELEASED: "#ffc078",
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
    rival: str = "mcp"
    charted: bool = False

    def ratio(self) -> float:
        ratio = self.values[self.rival] / self.values["toolmend"]
        return 1 / ratio if self.unit == "calls/s" else ratio

    def cells(self) -> list[str]:
        values = [figure(self.values.get(server)) for server in SERVERS]
        has_ratio = self.values.get("toolmend") and self.rival in self.values
        ratio = f"{self.ratio():.1f}×" if has_ratio else ""
        return [f"{self.name}, {self.unit}", *values, ratio]


@dataclass
class Bound:
    """A figure of toolmend's, beside a baseline that it should stay near."""

    name: str
    unit: str
    value: float
    baseline_name: str
    baseline: float

    def cells(self) -> list[str]:
        ratio = f"{self.value / self.baseline:.2f}×"
        baseline = f"{figure(self.baseline)} {self.baseline_name}"
        return [f"{self.name}, {self.unit}", figure(self.value), baseline, ratio]


@dataclass
class Gateway:
    """The microseconds that it adds to a small call, and to a 1 MB answer."""

    name: str
    small: float
    long: float

    def cells(self) -> list[str]:
        return [self.name, figure(self.small), figure(self.long / 1000)]


@dataclass
class TeamFigure:
    """With ten thousand items, and with a million."""

    name: str
    few: float
    many: float

    def cells(self) -> list[str]:
        return [self.name, figure(self.few), figure(self.many)]


Result = Row | Bound | Gateway | TeamFigure


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def tables(results: list[Result]) -> dict[str, str]:
    """By their sections of the page."""

    def of(kind: type[Result], *header: str) -> str:
        rows = [each.cells() for each in results if isinstance(each, kind)]
        return table(list(header), rows)

    servers = ["toolmend", RELEASED, "`mcp`", "`fastmcp`", "Floor"]
    added = ["Added to a small call, µs", "Added to a 1 MB answer, ms"]
    return {
        "servers": of(Row, "Measure", *servers, "Better by") + "\n" + machine(),
        "gateways": of(Gateway, "Gateway", *added),
        "bounds": of(Bound, "Measure", "toolmend", "Baseline", "Ratio"),
        "team": of(TeamFigure, "50 machines", "10,000 items", "1,000,000 items"),
    }


def cold_table(now: dict[str, float], released: dict[str, float]) -> str:
    rows = [[name, f"{now[name]:.1f}", f"{released[name]:.1f}"] for name in now]
    return table(["Minutes from a new clone", "toolmend", RELEASED], rows)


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


def chart(results: list[Result]) -> str:
    """A panel of bars for each charted row, two abreast, each on a scale from zero."""
    rows = [each for each in results if isinstance(each, Row) and each.charted]
    added = {each.name: each.small for each in results if isinstance(each, Gateway)}
    rows.insert(1, Row("Added by a gateway to a small call", "µs", added))
    panels = [panel(row) for row in rows]
    placed = [
        f'<g transform="translate({16 + index % 2 * 420} {16 + index // 2 * 160})">\n{text}</g>'
        for index, text in enumerate(panels)
    ]
    size = f'width="856" height="{16 + (len(panels) + 1) // 2 * 160}"'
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
        top, width = 24 + index * 20, max(1, 200 * value / max(row.values.values()))
        colour = COLOURS.get(server.split()[0], COLOURS["mcp"])
        text += (
            f'<text x="140" y="{top + 12}" text-anchor="end">{server}</text>'
            f'<rect x="146" y="{top}" width="{width:.0f}" height="15" fill="{colour}"/>'
            f'<text x="{152 + width:.0f}" y="{top + 12}">{figure(value)}</text>\n'
        )
    return text
