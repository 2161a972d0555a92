"""Separate two clusters with LogisticRegression: 500 steps of plain descent beside the default solver."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from numpy.typing import NDArray
from sklearn.preprocessing import MinMaxScaler

import fastlr
from fastlr import plot

SEED = 272


def draw_clusters() -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return 300 points about (5, 4) and 400 more widely spread about (10, 8), in random order."""
    random = np.random.RandomState(SEED)
    tight = np.column_stack([random.normal(5, 1, 300), random.normal(4, 1, 300)])
    wide = np.column_stack([random.normal(10, 2, 400), random.normal(8, 2, 400)])
    order = random.permutation(700)
    return np.vstack([tight, wide])[order], np.repeat([0, 1], [300, 400])[order]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("figures"), help="folder for the figure (default: figures)")
    folder = parser.parse_args().output
    folder.mkdir(parents=True, exist_ok=True)

    X, y = draw_clusters()
    train, test = np.split(np.arange(len(y)), [int(len(y) * 0.7)])
    X = MinMaxScaler().fit(X[train]).transform(X)  # The test rows must not shape the scale.

    models = [
        fastlr.LogisticRegression(C=np.inf, solver="gd", learning_rate=0.1, max_iter=500, random_state=SEED),
        fastlr.LogisticRegression(C=np.inf, solver="auto"),
    ]
    with warnings.catch_warnings(record=True, action="always", category=fastlr.ConvergenceWarning) as caught:
        for model in models:
            model.fit(X[train], y[train])

    plt.switch_backend("agg")
    figure, axes = plt.subplots(1, 2, figsize=(10, 4.5), sharey=True, layout="constrained")
    print(f"{len(train)} training rows, {len(test)} test rows\n")
    print(f"{'solver':8}{'steps':>6}{'training loss':>15}{'test loss':>11}{'test accuracy':>15}")
    for model, ax in zip(models, axes, strict=True):
        losses = f"{model.loss(X[train], y[train]):15.4f}{model.loss(X[test], y[test]):11.4f}"
        print(f"{model.solver:8}{np.max(model.n_iter_):6}{losses}{model.score(X[test], y[test]):15.1%}")
        plot.decision_boundary(model, X[test], y[test], ax=ax)
        ax.set(title=f'solver="{model.solver}", on the test rows', xlabel="First column, scaled")
    axes[0].set_ylabel("Second column, scaled")
    for warning in caught:
        print(f"\n{warning.category.__name__}: {warning.message}")

    figure.savefig(folder / "two_clusters.png", dpi=120)
    plt.close(figure)
    print(f"\nThe figure is in {folder}")


if __name__ == "__main__":
    main()
