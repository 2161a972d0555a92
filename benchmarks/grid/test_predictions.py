"""The estimator's predictions are beside scikit-learn's from the same coefficients, and those of a path of 20
values beside NumPy's. For the path, large is 60,001 × 37.
"""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model, metrics

import fastlr
from benchmarks import vectorised
from benchmarks.grid.cells import cells, compete
from benchmarks.grid.corners import FORMS, SOFTMAX, WIDE_SOFTMAX

pytestmark = pytest.mark.long

METHODS = ["decision_function", "predict", "predict_proba", "predict_log_proba", "score", "loss"]


class Peer(linear_model.LogisticRegression):
    def loss(self, X, y):
        return metrics.log_loss(y, self.predict_proba(X))


@cells(METHODS, [*FORMS, SOFTMAX, WIDE_SOFTMAX, "one column"], "scikit-learn")
def test_estimator(enter, cell):
    entry, X, y = enter(cell.job, cell.contender), cell.corner.X, cell.corner.problem.y
    ours, theirs = fastlr.LogisticRegression().fit(X, y), Peer()
    vars(theirs).update({key: value for key, value in vars(ours).items() if key.endswith("_")})
    given = (X, y) if cell.call in ("score", "loss") else (X,)
    calls = (getattr(model, cell.call) for model in (ours, theirs))
    compete(entry, cell, *(lambda call=call: call(*given) for call in calls), atol=1e-10)


@cells(["path.predict_proba"], [*FORMS, "one column"], "NumPy", (60_001, 37))
def test_path(enter, cell):
    entry, X = enter(cell.job, cell.contender), cell.corner.X
    path = fastlr.logistic_path(X, cell.corner.problem.y, Cs=20)

    def theirs():
        chances = vectorised.sigmoid(
            path.coef @ (X if sparse.issparse(X) else np.asarray(X)).T + path.intercept[:, None]
        )
        return np.stack([1 - chances, chances], axis=-1)

    compete(entry, cell, lambda: path.predict_proba(X), theirs, atol=1e-12)
