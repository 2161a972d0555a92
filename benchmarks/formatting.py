"""Numbers, times and tables as Markdown."""

from collections.abc import Iterable, Sequence

from benchmarks.results import Job, Result, Section


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def number(value: float, unit: str = "") -> str:
    return (f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}").strip()


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return number(seconds * scale, unit)


def ratio_text(job: Job, rival: str) -> str:
    """How many times as fast as `rival` fastlr is, or nothing if either has no time."""
    ratio = job.ratio([rival])
    return f"{'over ' * job.results[rival].stopped}{number(ratio)}×" if ratio else ""


def result_text(result: Result, in_full: bool = False) -> str:
    """The time and the listed figures or, `in_full`, every figure and setting."""
    parts = ["over " * result.stopped + duration(result.seconds)] if result.seconds else []
    if result.gap is not None:
        parts.append(f"at a gap of {result.gap:.0e}")
    if in_full or not result.seconds:
        parts += [result.note, "one thread" * (result.threads == 1)]
    for name, figure in result.figures.items():
        if in_full or figure.listed:
            parts.append(f"{name} {number(figure.value, figure.unit)}")
    return ", ".join(filter(None, parts))


def introduction(section: Section) -> list[str]:
    """A section's heading and its first paragraphs."""
    title, _, text = section.description.strip().partition("\n")
    return [f"## {title}", text.strip()]


def machine_table(sections: Sequence[Section]) -> str:
    """Where sections ran on different machines or versions, all are listed."""
    rows = [[key, "; ".join(sorted({section.machine[key] for section in sections}))] for key in sections[0].machine]
    results = [result for section in sections for job in section.jobs.values() for result in job.results.values()]
    return table(["part", "what ran"], [*rows, ["peers", ", ".join(sorted({each.version for each in results} - {""}))]])


def document(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"
