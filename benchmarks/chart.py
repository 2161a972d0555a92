"""The headline chart: how many times as fast as the fastest peer fastlr is."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.formatting import ratio_text
from benchmarks.results import DEFAULTS, Job


def draw_headlines(jobs: Sequence[Job]) -> Figure:
    """One bar for each job that has a headline, on a log scale, from parity."""
    bars = []
    for job in jobs:
        rivals = [found[0] for found in (job.fastest(), job.fastest([DEFAULTS])) if found]
        if job.headline and rivals and (ratio := job.ratio(rivals[:1])):
            bars.append((job.headline, ratio, "\n".join(f"{ratio_text(job, rival)} {rival}" for rival in rivals)))
    half = -(-len(bars) // 2)
    figure = Figure(figsize=(17, 1 + 0.32 * half), layout="constrained")
    for axes, some in zip(figure.subplots(1, 2), (bars[:half], bars[half:]), strict=True):
        _draw(axes, some, half, [ratio for _, ratio, _ in bars])
    figure.suptitle("fastlr's speed against the fastest peer at the same answer, and against scikit-learn's defaults")
    return figure


def _draw(axes: Axes, bars: Sequence[tuple[str, float, str]], rows: int, all_ratios: Sequence[float]) -> None:
    ratios = [ratio for _, ratio, _ in bars]
    drawn = axes.barh(
        range(len(bars)),
        [ratio - 1 for ratio in ratios],
        left=1,
        height=0.7,
        color=["#2a6f97" if ratio >= 1 else "#bc4749" for ratio in ratios],
        tick_label=[headline for headline, _, _ in bars],
    )
    for bar, (_, ratio, label) in zip(drawn, bars, strict=True):
        end = (max(ratio, 1), bar.get_center()[1])
        axes.annotate(label, end, (4, 0), textcoords="offset points", va="center", fontsize=8)
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.set_xlim(min([1, *all_ratios]), max([2, *all_ratios]) ** 1.7)  # The power leaves room for the labels.
    axes.set_ylim(rows - 0.4, -0.6)
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0, labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
