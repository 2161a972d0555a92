"""Write the manual's page and the README's chart from the saved results, and the full report beside those results."""

import argparse
from pathlib import Path

from benchmarks.chart import draw_headlines
from benchmarks.full_report import full_report
from benchmarks.page import page
from benchmarks.results import FOLDER, saved_sections

FIRST = [
    "test_fits",
    "test_heavy",
    "test_categories",
    "test_lasso",
    "test_inference",
    "test_batch",
    "test_estimator",
    "test_kernels",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    docs = Path(__file__).parents[1] / "docs"
    parser.add_argument("folder", nargs="?", type=Path, default=docs, help="for the page and the chart (default: docs)")
    folder, saved = parser.parse_args().folder, saved_sections()
    if not saved:
        parser.error("there are no saved results: run `pytest --benchmark-only` first")
    sections = [saved[module] for module in dict.fromkeys([*FIRST, *saved]) if module in saved]
    folder.mkdir(exist_ok=True)
    chart = draw_headlines([job for section in sections for job in section.jobs.values()])
    chart.savefig(folder / "performance.png", dpi=130, bbox_inches="tight")
    (folder / "performance.md").write_text(page(sections), encoding="utf-8")
    (FOLDER / "report.md").write_text(full_report(sections), encoding="utf-8")
    print(f"Wrote performance.md and performance.png in {folder}, and report.md in {FOLDER}")


if __name__ == "__main__":
    main()
