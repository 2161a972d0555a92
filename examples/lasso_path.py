"""Choose among 30 measurements of breast tumours with a cross-validated lasso."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import StratifiedKFold, train_test_split

import fastlr
from fastlr import plot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("figures"), help="folder for the figure (default: figures)")
    folder = parser.parse_args().output
    folder.mkdir(parents=True, exist_ok=True)

    tumours = load_breast_cancer()
    X, X_test, y, y_test = train_test_split(tumours.data, tumours.target, stratify=tumours.target, random_state=0)
    folds = StratifiedKFold(10, shuffle=True, random_state=0)

    print(f"{'rule':6}{'C':>8}{'columns':>9}{'test loss':>11}{'test accuracy':>15}")
    for rule in ("best", "1se"):
        # The columns' units differ ten-thousandfold, so each is penalised on its own scale.
        model = fastlr.LogisticRegressionCV(l1_ratios=1, standardize=True, cv=folds, rule=rule).fit(X, y)
        kept = np.flatnonzero(model.coef_[0])
        accuracy = np.mean(model.predict(X_test) == y_test)
        print(f"{rule:6}{model.C_:8.3f}{kept.size:9}{model.loss(X_test, y_test):11.4f}{accuracy:15.1%}")
    print("\nThe one-standard-error rule keeps:")
    for j in kept:
        print(f"  column {j:<4}{tumours.feature_names[j]:26}{model.coef_[0, j]:10.4g}")

    # On z-scores the coefficients can share one axis.
    path = fastlr.logistic_path((X - X.mean(axis=0)) / X.std(axis=0), y, Cs=model.path_.Cs)
    plt.switch_backend("agg")
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), sharex=True, layout="constrained")
    plot.path(path, ax=left).set_title("Coefficients of the z-scores")
    plot.path(model, ax=right).set_title("Ten-fold cross-validation")
    figure.savefig(folder / "lasso_path.png", dpi=120)
    plt.close(figure)
    print(f"\nThe figure is in {folder}")


if __name__ == "__main__":
    main()
