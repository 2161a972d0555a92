"""Turn the saved results into docs/performance.md, its chart and the grid: `python -m benchmarks.report [FOLDER]`."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks.chart import draw_headlines
from benchmarks.results import OURS, Figure, Job, Section, saved_sections

CHART = "performance.png"
FIRST = ["test_fits", "test_estimator", "test_kernels"]
METHOD = """\
- A ratio is the other contender's time divided by fastlr's, on one machine, with all its threads open to every
  contender. A time is the best of several rounds, after a first call that absorbs any compilation.
- The memory allocator is in the state of a long-running process, which reuses freed arrays. In a fresh process NumPy's
  temporaries cost page faults, and its times can be three times those shown.
- fastlr runs at its defaults, through its public call, input checks included. Every answer is checked.
- Fits are compared at the same answer: an objective within 1e-8 of the optimum, relatively. Each peer gets its data in
  the form that it prefers, and the loosest tolerance that reaches that gap, to half a decade.
- A peer that does not get there is listed as such. The search for its tolerance, whose outcome is kept between runs,
  stops a fit after four times the fastest peer's time or one second, whichever is longer. scikit-learn's and
  intelex's iterations are also capped, at 500 or more.
- The default run has the fastest peer at each job. `--slow-peers` adds the rest.
- A read of X is the time of `X @ w`, the floor for one pass over large data.

`pytest --benchmark-only --long` measures, and `python -m benchmarks.report` writes this page: see
[Contributing](development.md#benchmarks)."""

GRID_METHOD = """\
How many times as fast as the fastest peer each call is, on inputs that no route was tuned on, with the worst first. The
method and the machine are those of [Performance](performance.md#method), but every contender gets X in the corner's
form and is held to the same threads. Small is 3,001 × 13 and large is 150,001 × 37, except where this list says."""
GRID_REASONS = """\
Most are single passes. On small X, converting a frame or checking sparse indices takes as long as the peer's whole
product. On large X both sides wait for memory. The fits among them are Firth's on small, separated data, which tries
two starts, and softmax on more sparse columns than rows, where the vectors of parameters cost more than the passes."""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{number(seconds * scale)} {unit}"


def amount(value: float, figure: Figure) -> str:
    return f"{number(value)} {figure.unit}".strip()


def target_rows(job: Job) -> Iterator[list[str]]:
    """Each of the job's targets and limits: its name, what it is against, the goal, the measurement and the verdict."""
    for target in job.targets:
        rival, ratio, goal = job.fastest(target.rivals), job.ratio(target.rivals), f"{target.ratio:g}×"
        if rival and ratio:
            absent = ", ".join(job.absent(target.rivals))
            verdict = "**missed**" if ratio < target.ratio else f"**unsure** without {absent}" if absent else "met"
            yield [job.name, rival[0], goal, f"{number(ratio)}×", verdict]
        else:
            yield [job.name, ", ".join(target.rivals) or "the fastest peer", goal, "", "**not measured**"]
    for name, figure in job.results[OURS].figures.items() if OURS in job.results else ():
        if figure.limit is not None:
            goal, verdict = amount(figure.limit, figure), "met" if figure.value <= figure.limit else "**missed**"
            yield [f"{job.name}: {name}", "", f"at most {goal}", amount(figure.value, figure), verdict]


def result_cell(job: Job, contender: str) -> str:
    """A contender's time, its ratio to fastlr's, and its remarks. The fastest peer's ratio is bold."""
    result, fastest = job.results[contender], job.fastest()
    parts = [duration(result.seconds)] if result.seconds else []
    if contender != OURS and fastest and (ratio := job.ratio([contender])):
        parts.append(f"**{number(ratio)}×**" if contender == fastest[0] else f"{number(ratio)}×")
    parts += [result.note] if result.note else []
    return ", ".join(parts + [f"{name} {amount(figure.value, figure)}" for name, figure in result.figures.items()])


def results_table(jobs: Sequence[Job]) -> str:
    """A column for each contender where there are few; otherwise one column that lists the peers, the fastest first."""
    contenders = list(dict.fromkeys([OURS, *(name for job in jobs for name in job.results)]))
    if len(contenders) <= 4:
        rows = [[job.name, *(result_cell(job, c) if c in job.results else "" for c in contenders)] for job in jobs]
        return table(["job", *contenders], rows)
    rows = []
    for job in jobs:
        peers = sorted(job.results.keys() - {OURS}, key=lambda name: (job.results[name].seconds or float("inf"), name))
        ours = result_cell(job, OURS) if OURS in job.results else ""
        rows.append([job.name, ours, "<br>".join(f"{name}: {result_cell(job, name)}" for name in peers)])
    return table(["job", OURS, "peers"], rows)


def grid_row(name: str, cells: dict[str, Job]) -> list[str]:
    """The ratio in each column, in bold if it is under its target, and then the times of the worst."""

    def shown(job: Job) -> str:
        if not (ratio := job.ratio()) or job.absent():
            return "**not measured**"
        return f"**{number(ratio)}**" if ratio < job.targets[0].ratio else number(ratio)

    worst = min(cells.values(), key=lambda job: job.ratio() or 0)
    times = filter(None, (worst.fastest([OURS]), worst.fastest()))
    return [name, *map(shown, cells.values()), "; ".join(f"{who} {duration(seconds)}" for who, seconds in times)]


def grid_page(sections: Sequence[Section]) -> str:
    jobs = sorted((job for section in sections for job in section.jobs.values()), key=lambda job: job.ratio() or 0)
    columns = sorted({job.cell[1] for job in jobs}, key=lambda column: ("large" in column, column))
    by_cell = {tuple(job.cell): job for job in jobs}
    rows = [
        grid_row(name, {column: by_cell.get((name, column), Job(name)) for column in columns})
        for name in dict.fromkeys(job.cell[0] for job in jobs)
    ]
    under = sum((job.ratio() or 0) < job.targets[0].ratio for job in jobs)
    parts = [
        "# The slowest corners",
        GRID_METHOD,
        "\n".join(f"- {' '.join(section.description.split())}" for section in sections),
        f"{under} of {len(jobs):,} ratios are under the target of {jobs[0].targets[0].ratio:g}, and are in bold.",
        GRID_REASONS,
        table(["call and corner", *columns, "times at the worst"], rows),
    ]
    return "\n\n".join(parts) + "\n"


def machine_table(sections: Sequence[Section], jobs: Sequence[Job]) -> str:
    """Where sections ran on different machines or versions, all are listed."""
    rows = [[key, "; ".join(sorted({section.machine[key] for section in sections}))] for key in sections[0].machine]
    versions = {result.version for job in jobs for result in job.results.values()} - {""}
    return table(["part", "what ran"], [*rows, ["peers", ", ".join(sorted(versions))]])


def page(sections: Sequence[Section], jobs: Sequence[Job]) -> str:
    targets = [row for job in jobs for row in target_rows(job)]
    met = sum(row[-1] == "met" for row in targets)
    parts = [
        "# Performance",
        f"![How many times as fast as the fastest peer fastlr is, at each job]({CHART})",
        "## Method",
        METHOD,
        machine_table(sections, jobs),
        "## Targets",
        f"{met} of {len(targets)} targets are met.",
        table(["job", "against", "target", "measured", "verdict"], targets),
        "[The slowest corners](corners.md) has every call on every kind of input.",
    ]
    for section in sections:
        title, _, text = section.description.strip().partition("\n")
        parts += [f"## {title.rstrip('.')}", text.strip(), results_table(list(section.jobs.values()))]
    return "\n\n".join(filter(None, parts)) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[1] / "docs")
    folder = parser.parse_args().folder
    saved = saved_sections()
    if not saved:
        parser.error("there are no saved results: run `pytest --benchmark-only` first")
    sections = [saved[module] for module in dict.fromkeys([*FIRST, *saved]) if module in saved]
    grid = [section for section in sections if any(job.cell for job in section.jobs.values())]
    sections = [section for section in sections if section not in grid]
    jobs = [job for section in sections for job in section.jobs.values()]
    folder.mkdir(exist_ok=True)
    draw_headlines(jobs).savefig(folder / CHART, dpi=130, bbox_inches="tight")
    (folder / "performance.md").write_text(page(sections, jobs), encoding="utf-8")
    if grid:
        (folder / "corners.md").write_text(grid_page(grid), encoding="utf-8")
    print(f"Wrote the report in {folder}")


if __name__ == "__main__":
    main()
