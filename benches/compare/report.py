"""Turns trials into the tables and charts of docs/performance.md."""

import os
import platform
import re
from collections.abc import Callable
from pathlib import Path
from statistics import median

from contest import ENTRANTS, ROOT, WORK, Work

SYSTEMS = list(dict.fromkeys(entrant.system for entrant in ENTRANTS))
COLOURS = ["#c2410c", "#1d4ed8", "#0f766e", "#7e22ce", "#9ca3af"]
PERCENTILES = {"p50_us": "p50", "p99_us": "p99", "p999_us": "p99.9"}


def trials_of(trials: list[dict], work: Work, system: str) -> list[dict]:
    """The system's trials for a row. Only Fanfare has trials on many subjects, and the others use one stream."""
    done = work if system == "Fanfare" else work.on_one_subject
    return [trial for trial in trials if (trial["work"], trial["system"]) == (done.label, system)]


def best(trials: list[dict], work: Work, system: str, figure: str) -> list[dict]:
    """The finished trials of the system's variant with the best median."""
    variants: dict[str, list[dict]] = {}
    for trial in trials_of(trials, work, system):
        if figure in trial:
            variants.setdefault(trial["variant"], []).append(trial)
    pick = max if figure == "rate" else min
    return pick(variants.values(), key=lambda runs: median(run[figure] for run in runs), default=[])


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def row(trials: list[dict], work: Work, label: str, figure: str, unit: float) -> str:
    cells, medians = [], {}
    ranked_by = "rate" if figure == "cpu_ns" else figure
    for system in SYSTEMS:
        runs = best(trials, work, system, ranked_by)
        if not runs:
            cells.append("did not finish" if trials_of(trials, work, system) else "")
            continue
        values = [run[figure] / unit for run in runs]
        medians[system] = median(values)
        lost = sum(run.get("lost", 0) for run in runs)
        share = f", loses {lost / (lost + sum(run['events'] for run in runs)):.1%}" if lost else ""
        cell = f"{number(median(values))} ({number(min(values))}–{number(max(values))}){share}"
        if system == "Fanfare" and work.subjects and (plain := best(trials, work.on_one_subject, system, ranked_by)):
            cell += f", {medians[system] / median(run[figure] / unit for run in plain):.2f} × one subject"
        cells.append(cell)
    ratio = f"{medians['Fanfare'] / medians['Aeron']:.2f}" if {"Fanfare", "Aeron"} <= medians.keys() else ""
    return f"| {label} | {' | '.join(cells)} | {ratio} |"


def tables(trials: list[dict]) -> dict[str, str]:
    def table(kind: str, rows: Callable[[Work], list[str]]) -> str:
        ran = [work for work in WORK if work.kind == kind and any(trial["work"] == work.label for trial in trials)]
        head = [f"| | {' | '.join(SYSTEMS)} | Fanfare ÷ Aeron |", "|---" * (len(SYSTEMS) + 2) + "|"]
        return "\n".join(head + [line for work in ran for line in rows(work)]) if ran else ""

    def percentiles(work: Work) -> list[str]:
        return [row(trials, work, f"{work.label}, {name}", figure, 1) for figure, name in PERCENTILES.items()]

    return {
        "throughput": table("throughput", lambda work: [row(trials, work, work.label, "rate", 1e6)]),
        "cpu": table("throughput", lambda work: [row(trials, work, work.label, "cpu_ns", 1)]),
        "round-trip": table("round-trip", percentiles),
        "latency": table("latency", percentiles),
    }


def method(rounds: int, milliseconds: int) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores of {processor[1] if processor else platform.machine()}, "
        f"Linux {platform.release().split('-')[0]}, MTU 1500. Each cell is the median, and in brackets the range, "
        f"of {rounds} interleaved rounds of {milliseconds / 1000:g} s. "
        "In a row with subjects, one Fanfare supplier picks one of them at random for each event. In a row with "
        "suppliers, one thread picks among that many, each on a subject of its own. The other systems use one stream "
        "there, so their cells repeat the trials of the same row without subjects, from the same rounds."
    )


def chart(trials: list[dict], kinds: list[str], figure: str, unit: float, axis: str, name: str) -> None:
    import matplotlib

    matplotlib.use("svg")
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fanfare"})
    rows = [work for work in WORK if work.kind in kinds]
    _, axes = pyplot.subplots(figsize=(8, 1 + 0.7 * len(rows)), layout="constrained")
    for s, system in enumerate(SYSTEMS):
        bars = [(r, [run[figure] / unit for run in best(trials, work, system, figure)]) for r, work in enumerate(rows)]
        bars = [(r + (s - 2) * 0.17, median(values), min(values), max(values)) for r, values in bars if values]
        if bars:
            at, middle, low, high = zip(*bars)
            spread = [[m - l for m, l in zip(middle, low)], [h - m for m, h in zip(middle, high)]]
            label = "Sockets (no repair)" if system == "Sockets" else system
            axes.barh(at, middle, 0.16, xerr=spread, color=COLOURS[s], label=label, error_kw={"linewidth": 0.6})
    axes.set(xscale="log", xlabel=axis, yticks=range(len(rows)), yticklabels=[work.label for work in rows])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.figure.legend(loc="outside upper center", ncols=len(SYSTEMS), frameon=False)
    pyplot.savefig(ROOT / f"docs/{name}.svg", metadata={"Date": None, "Creator": None})


def publish(trials: list[dict], parts: dict[str, str]) -> None:
    """Rewrites each part between its markers, and draws the charts."""
    page = ROOT / "docs/performance.md"
    text = page.read_text()
    for name, part in parts.items():
        text = re.sub(rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", lambda found: f"{found[1]}{part}\n{found[2]}", text)
    page.write_text(text)
    chart(trials, ["throughput"], "rate", 1e6, "million events a second to each consumer (log scale)", "throughput")
    chart(trials, ["round-trip", "latency"], "p99_us", 1, "p99 round trip or one-way latency in µs (log scale)", "latency")
