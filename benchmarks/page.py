"""The manual's page on performance: each job once, beside its fastest peer."""

from collections.abc import Sequence

from benchmarks.formatting import document, introduction, machine_table, ratio_text, result_text, table
from benchmarks.results import DEFAULTS, OURS, Job, Section

WORST = 10
OPENING = """\
Each job is timed beside the fastest other library that was tried, its peer. A ratio is the peer's time divided by
fastlr's, so that above 1× fastlr is the faster."""
METHOD = """\
- fastlr runs at its defaults, through its public call, input checks included. Every answer is checked.
- Fits are compared at the same answer, a *gap* of 1e-8: an objective within that fraction of the optimum. Each peer
  gets its data in the form that it prefers, and the loosest tolerance that reaches the gap, to about half a decade.
- Each peer gets the better of one thread and all. fastlr uses all.
- A time is the best of several rounds, after a first call that absorbs any compilation. A call of more than two seconds
  is timed once. Memory is reused as in a long-running process; in a fresh one NumPy can take three times as long.
- On the heavy jobs, scikit-learn's solvers are timed to their first iterate within the gap. That favours them slightly,
  as no stopping rule would know to stop there. A peer that was stopped at a time limit is shown as "over" that time,
  and its ratio is a lower bound.

`pytest --benchmark-only --long` measures, and `python -m benchmarks.report` writes this page and a report with every
peer and job: see [Contributing](development.md#benchmarks)."""


def page(sections: Sequence[Section]) -> str:
    """A section or a job that fastlr has not run is left out."""
    parts = ["# Performance", OPENING]
    for section in sections:
        if listed := [job for job in section.jobs.values() if job.listed and OURS in job.results]:
            parts += [*introduction(section), _jobs_table(listed)]
    parts += _worst([job for section in sections for job in section.jobs.values()])
    return document([*parts, "## Method", METHOD, machine_table(sections)])


def _worst(jobs: Sequence[Job]) -> list[str]:
    parts = []
    for rivals, who in ((None, "its peer"), ([DEFAULTS], "scikit-learn's defaults")):
        if names := [f"- {job.name}" for job in jobs if job.listed and (job.ratio(rivals) or 1) < 1]:
            parts += [f"Of the jobs above, fastlr is slower than {who} at these:", "\n".join(names)]
    others = sorted((job for job in jobs if not job.listed and job.ratio()), key=lambda job: job.ratio() or 0)
    if others:
        # The grid's cells of one row differ only in size and threads, so the worst speaks for the row.
        by_row: dict[str, Job] = {}
        for job in others:
            by_row.setdefault(job.cell[0] if job.cell else job.name, job)
        text = f"These are the lowest ratios among {len(others):,} further jobs, on other sizes and kinds of input."
        parts += [text, _jobs_table(list(by_row.values())[:WORST])]
    return ["## The worst ratios", *parts] if parts else []


def _jobs_table(jobs: Sequence[Job]) -> str:
    """Columns that no job fills are left out."""
    rows = [["job", OURS, "peer", "its time", "ratio", "scikit-learn's defaults", "ratio"], *map(_row, jobs)]
    header, *body = zip(*(column for column in zip(*rows, strict=True) if any(column[1:])), strict=True)
    return table(header, body)


def _row(job: Job) -> list[str]:
    def beside(rival: str) -> list[str]:
        return [result_text(job.results[rival]), ratio_text(job, rival)] if rival in job.results else ["", ""]

    peer = fastest[0] if (fastest := job.fastest()) else ""
    return [job.name, result_text(job.results[OURS]), peer, *beside(peer), *beside(DEFAULTS)]
