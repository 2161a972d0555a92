"""Fit from a folder of Parquet files on a local Dask cluster, without holding the rows in memory."""

import argparse
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import fastlr


def write_loans(folder: Path, files: int = 8, rows: int = 100_000) -> None:
    """Made-up loans, whose log-odds of default are -3 - income / 50,000 + 2 * debt_ratio + 0.5 * late_payments."""
    for part in range(files):
        rng = np.random.default_rng(part)
        loans = pd.DataFrame(
            {
                "income": rng.lognormal(10.7, 0.5, rows),
                "debt_ratio": rng.beta(2, 3, rows),
                "late_payments": rng.poisson(0.8, rows),
            }
        )
        log_odds = -3 + loans @ [-1 / 50_000, 2, 0.5]
        loans.assign(default=log_odds > rng.logistic(size=rows)).to_parquet(folder / f"part-{part}.parquet")


def fit(folder: Path, label: str) -> None:
    table = dd.read_parquet(folder)
    X, y = table.drop(columns=label), table[label]
    model = fastlr.LogisticRegression().fit(X, y)
    print(pd.DataFrame(model.coef_.T, model.feature_names_in_, model.classes_[-len(model.coef_) :]))
    print(f"log loss {model.loss(X, y):.4f}, accuracy {model.score(X, y):.4f}")

    chances = model.predict_proba(X)  # a lazy array: nothing has been read for it yet
    print("mean probability of each class", chances.mean(axis=0).compute().round(4))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="numeric columns and a label (default: made-up loans)")
    parser.add_argument("--label", default="default", help="the column to predict")
    arguments = parser.parse_args()
    with Client(host="127.0.0.1", dashboard_address=None), tempfile.TemporaryDirectory() as scratch:
        if arguments.folder is None:
            write_loans(Path(scratch))
        fit(arguments.folder or Path(scratch), arguments.label)


if __name__ == "__main__":
    main()
