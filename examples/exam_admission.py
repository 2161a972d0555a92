"""Predict admission from two exam scores, with SciPy's optimiser and with gradient descent."""

import argparse
import csv
import math
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy.optimize import fmin_tnc

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT))  # The naive baseline lives in the checkout, not in the package.

import fastlr  # noqa: E402
from benchmarks import naive  # noqa: E402
from fastlr import plot  # noqa: E402

Array = NDArray[np.float64]

STEPS = 15_000
RATE = 0.08
FLAGS = {"yes": 1.0, "no": 0.0, "true": 1.0, "false": 0.0}


def to_number(cell: str) -> float:
    """Return the cell's value, or NaN if it has none. Scores are small, so a comma is a decimal comma."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return FLAGS.get(cell.lower(), math.nan)


def read_applicants(path: Path) -> tuple[Array, Array]:
    """Read rows of two scores and a 0/1 flag, after any title and header lines."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    delimiter = next((d for d in ";\t|," if 2 * sum(d in line for line in lines) >= sum(map(bool, lines))), " ")
    rows: list[list[float]] = []
    for number, record in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), start=1):
        cells = [cell.strip() for cell in record if cell.strip()]
        values = [to_number(cell) for cell in cells]
        is_heading = not rows and np.isnan(values).all()
        if not cells or is_heading:
            continue
        if len(values) != 3 or not np.isfinite(values).all() or values[2] not in (0, 1):
            raise ValueError(f"line {number} should hold two scores and then 0 or 1, but is {lines[number - 1]!r}")
        rows.append(values)
    table = np.array(rows).reshape(-1, 3)
    if len(table) == 0 or not np.ptp(table, axis=0).all():
        raise ValueError("it needs admitted and rejected applicants, and scores that vary in both exams")
    return table[:, :2], table[:, 2]


def with_ones(columns: Array) -> Array:
    return np.column_stack([np.ones(len(columns)), columns])


def minimise(X: Array, y: Array) -> Array:
    # SciPy's type stubs wrongly expect fprime to return a scalar.
    return fmin_tnc(fastlr.log_loss, np.zeros(3), fastlr.gradient, (X, y), messages=0)[0]  # type: ignore[arg-type]


def timed(descent: Callable[..., tuple[Array, Array]], X: Array, y: Array) -> tuple[Array, Array, float]:
    start = time.perf_counter()
    theta, costs = descent(np.zeros(3), X, y, STEPS, RATE)
    return theta, costs, time.perf_counter() - start


def accuracy(theta: Array, X: Array, y: Array) -> float:
    return float(np.mean((fastlr.sigmoid(X @ theta) >= 0.5) == y))


def save(ax: Axes, path: Path, **labels: Any) -> None:
    ax.set(**labels)
    plt.savefig(path, dpi=120)
    plt.close()


def fit_raw_scores(scores: Array, y: Array, outcome: NDArray[np.str_], folder: Path) -> None:
    axes = {"xlabel": "Exam 1 score", "ylabel": "Exam 2 score"}
    _, ax = plt.subplots(layout="constrained")
    for name, marker in zip(np.unique(outcome), "o^", strict=True):
        ax.scatter(
            scores[outcome == name, 0], scores[outcome == name, 1], marker=marker, label=name, s=30, linewidths=0
        )
    ax.legend()
    save(ax, folder / "exam_scatter.png", title="Applicants", **axes)

    X = with_ones(scores)
    theta = minimise(X, y)
    print("\nfmin_tnc on the raw scores")
    print(f"  theta     {np.array2string(theta, precision=3, suppress_small=True)}")
    print(
        f"  cost      {fastlr.log_loss(np.zeros(3), X, y):.4f} at zero, {fastlr.log_loss(theta, X, y):.4f} at the end"
    )
    print(f"  accuracy  {accuracy(theta, X, y):.1%}")
    print(f"  scores of 45 and 85 are admitted with probability {fastlr.sigmoid(theta @ [1, 45, 85]):.3f}")
    save(plot.decision_boundary(theta, X, outcome), folder / "exam_boundary_tnc.png", title="fmin_tnc", **axes)


def fit_z_scores(scores: Array, y: Array, outcome: NDArray[np.str_], folder: Path) -> None:
    X = with_ones((scores - scores.mean(axis=0)) / scores.std(axis=0, ddof=1))
    timed(fastlr.gradient_descent, X, y)  # The first call compiles, or loads the compiled code.
    theta, costs, seconds = timed(fastlr.gradient_descent, X, y)
    naive_theta, _, naive_seconds = timed(naive.descent, X, y)

    solutions = {"descent": theta, "naive descent": naive_theta, "fmin_tnc": minimise(X, y)}
    print(f"\nOn z-scores: {STEPS:,} steps at rate {RATE}, beside fmin_tnc")
    print(f"  {'':15}{'intercept':>10}{'exam 1':>10}{'exam 2':>10}{'cost':>10}{'accuracy':>10}")
    for name, solution in solutions.items():
        figures = "".join(f"{value:10.5f}" for value in [*solution, fastlr.log_loss(solution, X, y)])
        print(f"  {name:15}{figures}{accuracy(solution, X, y):10.1%}")
    print(
        f"  Descent took {seconds * 1e3:.1f} ms against {naive_seconds * 1e3:,.0f} ms for the naive version:", end=" "
    )
    print(f"{naive_seconds / seconds:.0f} times as fast.")

    title = f"Gradient descent, {STEPS:,} steps at rate {RATE}"
    save(plot.cost_history(costs), folder / "exam_cost_history.png", title=title)
    axes = {"xlabel": "Exam 1 z-score", "ylabel": "Exam 2 z-score"}
    save(plot.decision_boundary(theta, X, outcome), folder / "exam_boundary_descent.png", title=title, **axes)


def descend_on_raw_scores(scores: Array, y: Array) -> None:
    X = with_ones(scores)
    with np.errstate(all="ignore"):
        _, naive_costs = naive.descent(np.zeros(3), X, y, STEPS, RATE)
    with warnings.catch_warnings(record=True, action="always", category=fastlr.ConvergenceWarning) as caught:
        _, costs = fastlr.gradient_descent(np.zeros(3), X, y, STEPS, RATE)
    print("\nThe same descent on the raw scores")
    for name, history in {"naive": naive_costs, "fastlr": costs}.items():
        print(f"  {name:7} last cost {history[-1]:.4f}; NaN at {np.isnan(history).sum():,} of {len(history):,} steps")
    for warning in caught:
        print(f"  {warning.category.__name__}: {warning.message}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "path",
        nargs="?",
        type=Path,
        default=ROOT / "data" / "exams_synthetic.csv",
        help="a text file with two scores and a 0/1 flag on each line (default: synthetic applicants)",
    )
    parser.add_argument(
        "--output", type=Path, default=Path("figures"), help="folder for the figures (default: figures)"
    )
    args = parser.parse_args()
    try:
        scores, y = read_applicants(args.path)
        args.output.mkdir(parents=True, exist_ok=True)
    except UnicodeDecodeError:
        sys.exit(f"Cannot use {args.path}: it is not UTF-8 text. Save it as CSV in UTF-8.")
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"Cannot use {getattr(error, 'filename', args.path)}: {getattr(error, 'strerror', error)}")

    plt.switch_backend("agg")
    outcome = np.where(y == 1, "1 (admitted)", "0 (rejected)")
    print(f"{args.path.name}: {len(y)} applicants, {y.sum():.0f} admitted")
    fit_raw_scores(scores, y, outcome, args.output)
    fit_z_scores(scores, y, outcome, args.output)
    descend_on_raw_scores(scores, y)
    print(f"\nFigures are in {args.output}")


if __name__ == "__main__":
    main()
