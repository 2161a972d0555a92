"""Write the data files of this folder again: ``python data/make.py [FOLDER]``. Needs statsmodels."""

import sys
from pathlib import Path

import numpy as np
from scipy.special import expit
from statsmodels.datasets import anes96


def write_synthetic_exams(path: Path) -> None:
    """Draw 100 applicants, whose log-odds of admission rise by 0.2 with each point in either exam."""
    # RandomState's stream is frozen, so every NumPy version writes the same file.
    random = np.random.RandomState(1)
    scores = random.uniform(30, 100, size=(100, 2)).round(2)
    admitted = random.uniform(size=100) < expit(0.2 * scores.sum(axis=1) - 25)
    table = np.column_stack([scores, admitted])
    np.savetxt(path, table, fmt="%.2f,%.2f,%d", header="exam1,exam2,admitted", comments="")


def write_anes96(path: Path) -> None:
    survey = anes96.load_pandas().data.drop(columns="logpopul")  # Derived by statsmodels, not surveyed.
    survey.astype(int).to_csv(path, index=False, lineterminator="\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    write_synthetic_exams(folder / "exams_synthetic.csv")
    write_anes96(folder / "anes96.csv")
