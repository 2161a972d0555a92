"""The report for contributors: each target beside its figure, every peer's result, and the grid."""

from collections.abc import Iterator, Sequence

from benchmarks.formatting import document, introduction, machine_table, number, ratio_text, result_text, table
from benchmarks.results import OURS, Job, Section

GRID_METHOD = """\
How many times as fast as the fastest peer each call is, on inputs that no route was tuned on, with the worst first.
Every contender gets X in the corner's form, and at most the column's threads. Small is 3,001 × 13 and large is
150,001 × 37, except where this list says."""


def full_report(sections: Sequence[Section]) -> str:
    grid = [section for section in sections if any(job.cell for job in section.jobs.values())]
    others = [section for section in sections if section not in grid]
    targets = [row for section in others for job in section.jobs.values() for row in _target_rows(job)]
    parts = [
        "# Timing report",
        machine_table(sections),
        "## Targets",
        f"{sum(row[-1] == 'met' for row in targets)} of {len(targets)} targets are met.",
        table(["job", "against", "target", "measured", "verdict"], targets),
    ]
    for section in others:
        parts += [*introduction(section), table(["job", OURS, "peers"], map(_results_row, section.jobs.values()))]
    return document(parts + (_grid(grid) if grid else []))


def _target_rows(job: Job) -> Iterator[list[str]]:
    """Each of the job's targets and limits: its name, what it is against, the goal, the measurement and the verdict."""
    for target in job.targets:
        rival, ratio, goal = job.fastest(target.rivals), job.ratio(target.rivals), f"{target.ratio:g}×"
        if not (rival and ratio):
            yield [job.name, ", ".join(target.rivals) or "the fastest peer", goal, "", "**not measured**"]
            continue
        if ratio < target.ratio:
            verdict = "**unsure**, as the peer was stopped" if job.results[rival[0]].stopped else "**missed**"
        else:
            verdict = f"**unsure** without {', '.join(absent)}" if (absent := job.absent(target.rivals)) else "met"
        yield [job.name, rival[0], goal, ratio_text(job, rival[0]), verdict]
    for name, figure in job.results[OURS].figures.items() if OURS in job.results else ():
        if figure.limit is not None:
            goal, measured = (number(value, figure.unit) for value in (figure.limit, figure.value))
            verdict = "met" if figure.value <= figure.limit else "**missed**"
            yield [f"{job.name}: {name}", "", f"at most {goal}", measured, verdict]


def _results_row(job: Job) -> list[str]:
    """The job, fastlr's result, and the others' with the fastest first."""
    texts = {name: result_text(result, in_full=True) for name, result in job.results.items()}
    rivals = sorted(texts.keys() - {OURS}, key=lambda name: (job.results[name].seconds or float("inf"), name))
    lines = [f"{name}: {', '.join(filter(None, [ratio_text(job, name), texts[name]]))}" for name in rivals]
    return [job.name, texts.get(OURS, ""), "<br>".join(lines)]


def _grid(sections: Sequence[Section]) -> list[str]:
    jobs = sorted((job for section in sections for job in section.jobs.values()), key=lambda job: job.ratio() or 0)
    columns = sorted({job.cell[1] for job in jobs}, key=lambda column: ("large" in column, column))
    by_cell = {tuple(job.cell): job for job in jobs}
    rows = [
        _grid_row(name, [by_cell.get((name, column), Job(name)) for column in columns])
        for name in dict.fromkeys(job.cell[0] for job in jobs)
    ]
    under = sum((job.ratio() or 0) < job.targets[0].ratio for job in jobs)
    return [
        "## The grid",
        GRID_METHOD,
        "\n".join(f"- {' '.join(section.description.split())}" for section in sections),
        f"{under} of {len(jobs):,} ratios are under the target of {jobs[0].targets[0].ratio:g}, and are in bold.",
        table(["call and corner", *columns, "times at the worst"], rows),
    ]


def _grid_row(name: str, cells: Sequence[Job]) -> list[str]:
    """The ratio in each column, in bold if it is under its target, and then the times of the worst."""

    def shown(job: Job) -> str:
        if not (ratio := job.ratio()) or job.absent():
            return "**not measured**"
        return f"**{number(ratio)}**" if ratio < job.targets[0].ratio else number(ratio)

    worst = min(cells, key=lambda job: job.ratio() or float("inf"))
    timed = filter(None, (worst.fastest([OURS]), worst.fastest()))
    return [name, *map(shown, cells), "; ".join(f"{who} {result_text(worst.results[who])}" for who, _ in timed)]
