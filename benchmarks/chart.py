"""The headline chart: how many times as fast as the fastest peer fastlr is."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from benchmarks.results import Job


def draw_headlines(jobs: Sequence[Job]) -> Figure:
    """One bar for each job that has a headline, on a log scale, from parity."""
    bars = [
        (job.headline, ratio, rival[0])
        for job in jobs
        if job.headline and (ratio := job.ratio()) and (rival := job.fastest())
    ]
    ratios = [ratio for _, ratio, _ in bars]
    figure = Figure(figsize=(10, 1 + 0.27 * len(bars)), layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh(
        range(len(bars)),
        [ratio - 1 for ratio in ratios],
        left=1,
        height=0.7,
        color=["#2a6f97" if ratio >= 1 else "#bc4749" for ratio in ratios],
        tick_label=[headline for headline, _, _ in bars],
    )
    for bar, (_, ratio, peer) in zip(drawn, bars, strict=True):
        end = (max(ratio, 1), bar.get_center()[1])
        axes.annotate(f"{ratio:.3g}× {peer}", end, (4, 0), textcoords="offset points", va="center", fontsize=8.5)
    ticks = [0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.set_xlim(min([1, *ratios]), max([2, *ratios]) ** 1.6)  # The power leaves room for the labels.
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0, labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("fastlr's speed against the fastest peer at each job, to the same answer")
    return figure
