"""Turns the raw figures into the tables and charts of docs/. It needs only the standard library."""

from __future__ import annotations

import html
import re
import statistics
from dataclasses import dataclass
from pathlib import Path

import charts
from rows import BARS, ROWS, Figure, Line, trials_of
from setting import Figures

VERSION = 1


@dataclass(frozen=True)
class Summary:
    values: list[float]
    workers: int | None

    @property
    def median(self) -> float:
        return statistics.median(self.values)


def summarise(run: Figures, figure: Figure) -> Summary | None:
    summaries = []
    for trial in figure.trials:
        if rounds := [
            one for one in run["trials"].get(trial, []) if one.get(figure.key) is not None
        ]:
            summaries.append(Summary([one[figure.key] for one in rounds], rounds[0].get("workers")))
    return max(summaries, key=lambda summary: summary.median, default=None)


def as_text(text: str) -> str:
    """On one line, with nothing that Markdown or HTML would act on."""
    line = "".join(letter for letter in " ".join(text.split()) if letter.isprintable())
    return re.sub(r"([\\`*_\[\]|])", r"\\\1", html.escape(line, quote=False))


def figure_text(figure: Figure, summary: Summary | None) -> str:
    if summary is None:
        return "not measured"
    if figure.key.endswith("_seconds"):
        text = f"{1000 * summary.median:,.0f} ms"
    elif figure.key.endswith("bytes"):
        text = f"{summary.median / 2**20:,.0f} MiB"
    else:
        text = charts.number_text(summary.median)
    if len(summary.values) > 1:
        spread = (max(summary.values) - min(summary.values)) / 2 / summary.median
        text += f" ±{spread:.1%} ({len(summary.values)})"
    return text


def ratio_of(run: Figures, line: Line) -> float | None:
    ours, theirs = summarise(run, line.ours), summarise(run, line.theirs)
    return ours.median / theirs.median if ours and theirs else None


def missed_targets(runs: list[Figures]) -> str:
    """For whoever runs the benchmark. The manual has only the figures."""
    return "".join(
        f"missed: {line.what}, against {line.theirs.name}: {ratio:.3g}, not {line.target:g}\n"
        for sources in by_machine(runs)
        for name, run in sources.items()
        for line in ROWS[name].lines
        if line.target is not None
        and (ratio := ratio_of(run, line)) is not None
        and (ratio > line.target if line.lower_is_better else ratio < line.target)
    )


def cells_of(run: Figures, line: Line) -> list[str]:
    ours, theirs = summarise(run, line.ours), summarise(run, line.theirs)
    peer, ratio_text = line.theirs.name, ""
    if theirs and theirs.workers is not None:
        peer += f", {theirs.workers} worker{'s' * (theirs.workers != 1)}"
    if (ratio := ratio_of(run, line)) is not None:
        ratio_text = f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}"
    return [
        line.what,
        figure_text(line.ours, ours),
        peer,
        figure_text(line.theirs, theirs),
        ratio_text,
    ]


def table(lines: list[list[str]]) -> str:
    ruled = [lines[0], ["---"] * len(lines[0]), *lines[1:]]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in ruled)


def machine_text(run: Figures) -> str:
    machine = run["machine"]
    return f"{machine['gpu'] or 'No GPU'}, {machine['cores']} cores of {machine['cpu']}"


def by_machine(runs: list[Figures]) -> list[dict[str, Figures]]:
    """For each machine and batch size, the run that each row comes from: never half of one."""
    machines: dict[tuple[str, int], dict[str, Figures]] = {}
    for run in runs:
        if not isinstance(run, dict) or run.get("version") != VERSION:
            raise ValueError(f"these are not results of version {VERSION}. Measure them again.")
        machines.setdefault((machine_text(run), run["batch_size"]), {}).update(
            dict.fromkeys(run["rows"], run)
        )
    return [
        {name: sources[name] for name in ROWS if name in sources} for sources in machines.values()
    ]


def failures(sources: dict[str, Figures]) -> str:
    reasons = {}
    for name, run in sources.items():
        for trial in sorted(trials_of([name])):
            rounds = run["trials"].get(trial, [{"error": "the run ended before it"}])
            if "error" in rounds[-1]:
                when = f" in round {len(rounds)}" if len(rounds) > 1 else ""
                reasons[trial] = (
                    f"- `{trial}` did not run{when}: {as_text(rounds[-1]['error']).rstrip('.')}.\n"
                )
    return "\n" * bool(reasons) + "".join(reasons.values())


def section(sources: dict[str, Figures]) -> str:
    tables: dict[str, list[list[str]]] = {}
    previous: list[str] = []
    for name, run in sources.items():
        lines = tables.setdefault(ROWS[name].subject, [])
        for line in ROWS[name].lines:
            cells = cells_of(run, line)
            lines.append(["", "", *cells[2:]] if cells[:2] == previous else cells)
            previous = cells[:2]
    head = ["", "measured", "against", "its figure", "ratio"]
    run = next(iter(sources.values()))
    return (
        f"{as_text(machine_text(run))}, with PyTorch {as_text(run['torch'])}. There are "
        f"{run['photos']} photos of {run['mean_photo_bytes'] / 1000:.0f} KB on average, "
        f"in batches of {run['batch_size']}.\n"
        + "".join(
            f"\n### {subject}\n\n{table([head, *lines])}" for subject, lines in tables.items()
        )
        + failures(sources)
    )


def comparison(runs: list[Figures]) -> str:
    return "\n".join(section(sources) for sources in by_machine(runs))


def curves_of(run: Figures) -> dict[str, dict[int, float]]:
    curves: dict[str, dict[int, float]] = {}
    for row in run["trials"].get("tune", [{}])[0].get("rows", []):
        if row["num_workers"] != "auto" and row["samples_per_second"]:
            name = f"decode {row['decode']}, {'pinned' if row['pin_memory'] else 'not pinned'}"
            curves.setdefault(name, {})[row["num_workers"]] = row["samples_per_second"]
    return curves


def replace_block(page: Path, text: str) -> None:
    before, begin, rest = page.read_text().partition("<!-- begin measured -->\n")
    _, end, after = rest.partition("<!-- end measured -->")
    if not end:
        raise ValueError(f"{page} has lost its 'begin measured' and 'end measured' comments.")
    page.write_text(before + begin + text + end + after)


def write_tuning(run: Figures, docs: Path) -> None:
    if not (curves := curves_of(run)):
        return
    counts = sorted({count for curve in curves.values() for count in curve})
    lines = [["`num_workers`", *curves]]
    for count in counts:
        lines.append(
            [
                str(count),
                *(
                    charts.number_text(curve[count]) if count in curve else ""
                    for curve in curves.values()
                ),
            ]
        )
    (docs / "tuning.svg").write_text(charts.curves(curves, counts))
    replace_block(
        docs / "tuning.md",
        f"Images/s with no step, in batches of {run['batch_size']}. "
        f"{as_text(machine_text(run))}.\n\n"
        "![Images/s against num_workers](tuning.svg)\n\n" + table(lines),
    )


def write_docs(runs: list[Figures], docs: Path) -> None:
    """The charts show the first machine."""
    replace_block(docs / "performance.md", comparison(runs))
    sources = by_machine(runs)[0]
    bars = {
        figure.name: summary.median
        for name, figure in BARS
        if name in sources and (summary := summarise(sources[name], figure))
    }
    if "photos" in sources and bars:
        (docs / "throughput.svg").write_text(charts.bars(bars, machine_text(sources["photos"])))
    if "tune" in sources:
        write_tuning(sources["tune"], docs)
