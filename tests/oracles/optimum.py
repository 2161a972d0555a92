"""The optimum by Newton's method in extended precision, and the promises that a fit is held to."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import null_space, solve_triangular
from scipy.sparse.linalg import LinearOperator, cg

import fastlr
from tests.oracles.hard_cases import named

# On Windows and on Apple's processors a long double is only a double, and rounding keeps the steps larger.
SMALL_STEP = 1e-8 if np.finfo(np.longdouble).eps < 1e-18 else 1e-6


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray  # class numbers
    C: float = np.inf
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    intercept: bool = True
    dependent: tuple = ()  # the columns of the one exact relation, if there is no penalty
    separating: tuple = ()  # the columns to blame
    decided: np.ndarray | None = None  # a mask of the rows that they predict perfectly

    @property
    def counted(self):
        return np.ones(len(self.y), bool) if self.weights is None else self.weights > 0

    def rows(self, rows, **changes):
        fields = vars(self) | changes
        for key in ("X", "y", "weights", "offset", "decided"):
            fields[key] = None if fields[key] is None else fields[key][rows]
        return Problem(**fields)

    def fit(self, convert=lambda X: X, **parameters):
        """The model and its warnings."""
        model = fastlr.LogisticRegression(self.C, fit_intercept=self.intercept, **parameters)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(convert(self.X), self.y, self.weights, self.offset)
        return model, [warning.message for warning in caught]


def dense(X):
    return (X.toarray() if sparse.issparse(X) else X).astype(np.longdouble)


def by_class(margins):
    margins = margins.reshape(len(margins), -1)
    return np.hstack([np.zeros_like(margins), margins]) if margins.shape[1] == 1 else margins


def log_softmax(z):
    z = z - z.max(axis=1, keepdims=True)
    others = np.exp(z)
    others[np.arange(len(z)), z.argmax(axis=1)] = 0
    return z - np.log1p(others.sum(axis=1, keepdims=True))


def probabilities(problem, model):
    offset = 0 if problem.offset is None else by_class(problem.offset)
    margins = problem.X.astype(np.longdouble) @ model.coef_.T + model.intercept_
    return np.exp(log_softmax(by_class(margins) + offset)).astype(float)


def optimum(problem, start=None):
    """The probabilities and slopes at the optimum. A model to `start` from saves time; the end is checked anyway."""
    X, n, classes = dense(problem.X), len(problem.y), problem.y.max() + 1
    weights = np.ones(n) if problem.weights is None else problem.weights
    offset = 0 if problem.offset is None else by_class(problem.offset)
    # The class scores are these combinations of the free parameters, which keep the penalty as it is.
    contrasts = np.array([[0.0], [1.0]]) if classes == 2 else null_space(np.ones((1, classes)))
    middle = np.median(X, axis=0) * problem.intercept
    theta = np.zeros((classes - 1, X.shape[1] + 1), np.longdouble)
    if start is not None:
        theta = contrasts.T @ by_class(np.vstack([start.coef_.T, start.coef_ @ middle + start.intercept_])).T
    free = np.append(np.ones(X.shape[1], bool), problem.intercept)
    free[list(problem.dependent[-1:])] = False
    ridge = np.append(np.full(X.shape[1], 1 / problem.C), 0)[free]
    X, theta, own = np.column_stack([X - middle, np.ones(n)])[:, free], theta[:, free], np.eye(classes)[problem.y]

    def evaluate(theta):
        logs = log_softmax(X @ theta.T @ contrasts.T + offset)
        # `sum` adds in pairs. Where a long double is a double, a product's rounding would stall the line search.
        return -(weights * (logs * own).sum(axis=1)).sum() + (ridge * theta**2).sum() / 2, logs

    value, logs = evaluate(theta)
    for _ in range(500):
        chances = np.exp(logs)
        gradient = (np.where(own, np.expm1(logs), chances) @ contrasts).T * weights @ X + ridge * theta
        # The Hessian is never formed: this is a square root of it.
        spread = np.einsum("il,klc->ikc", chances, contrasts[:, None] - contrasts).astype(float)
        spread = np.linalg.qr(spread * np.sqrt(weights[:, None] * chances).astype(float)[:, :, None], mode="r")
        root = (spread[:, : classes - 1, :, None] * X.astype(float)[:, None, None, :]).reshape(-1, theta.size)
        R = np.linalg.qr(np.vstack([root, np.diag(np.tile(np.sqrt(ridge), classes - 1))]), mode="r")
        step = -solve_triangular(R, solve_triangular(R, gradient.astype(float).ravel(), trans="T")).reshape(theta.shape)
        if (np.abs(X @ step.T @ contrasts.T) < SMALL_STEP * (1 - logs.min(axis=1, keepdims=True))).all():
            slopes = np.zeros((classes, free.size))
            slopes[:, free] = contrasts @ (theta + step)
            return np.exp(evaluate(theta + step)[1]).astype(float), slopes[int(classes == 2) :, :-1]
        while not (trial := evaluate(theta + step))[0] <= value * (1 + 1e-13):
            step /= 2
        theta, (value, logs) = theta + step, trial
    raise AssertionError("The oracle did not converge.")


def in_row_space(problem):
    """The same ridge problem in orthonormal combinations of the columns, no more of them than there are rows."""
    return problem.rows(slice(None), X=dense(problem.X) @ np.linalg.qr(problem.X.T)[0])


def newton_step(problem, model):
    """How far one exact Newton step moves the probabilities, by conjugate gradients: for too many columns to factor."""
    X, outputs = sparse.csr_array(problem.X, dtype=float), len(model.coef_)
    weights = np.ones((X.shape[0], 1)) if problem.weights is None else problem.weights[:, None]
    X = sparse.hstack([X, np.full(weights.shape, float(problem.intercept))], "csr")
    ridge = np.append(np.full(X.shape[1] - 1, 1 / problem.C), 0)[:, None]
    chances = probabilities(problem, model)
    residuals = (chances - np.eye(chances.shape[1])[problem.y])[:, -outputs:]
    gradient = X.T @ (weights * residuals) + ridge * np.vstack([model.coef_.T, model.intercept_])
    scales = 1 / np.sqrt(X.power(2).T @ (weights * (chances * (1 - chances))[:, -outputs:]) + ridge + 1e-30)

    def change(step):
        moves = by_class(X @ step)
        return (chances * (moves - (chances * moves).sum(axis=1, keepdims=True)))[:, -outputs:]

    def curve(scaled):
        step = scales * scaled.reshape(scales.shape)
        return (scales * (X.T @ (weights * change(step)) + ridge * step) + 1e-13 * step / scales).ravel()

    hessian = LinearOperator((scales.size,) * 2, curve, dtype=float)
    scaled, unfinished = cg(hessian, (scales * gradient).ravel(), rtol=1e-5, maxiter=20_000)
    assert not unfinished, "The oracle did not converge."
    return np.abs(change(scales * scaled.reshape(scales.shape))).max()


def check(problem, model, caught):
    """The fit is within 1e-6 of the optimum, and gave just the warning that is due."""
    kinds, problem = [type(warning) for warning in caught], problem.rows(problem.counted)
    found = probabilities(problem, model)
    assert model.converged_ == (not problem.separating), caught
    if problem.separating:
        assert kinds == [fastlr.SeparationWarning], caught
        assert named(caught[0]) == set(problem.separating), caught
        assert (found[np.arange(len(found)), problem.y][problem.decided] > 1 - 1e-6).all()
        if problem.decided.all():
            return
        # The other rows have an optimum of their own, in which the separating columns are collinear.
        problem, found = problem.rows(~problem.decided, dependent=problem.separating), found[~problem.decided]
    else:
        assert kinds == [fastlr.CollinearityWarning] * bool(problem.dependent), caught
        assert not caught or named(caught[0]) == set(problem.dependent), caught
    if problem.X.shape[1] > 5 * len(found) and not sparse.issparse(problem.X):
        error = np.abs(found - optimum(in_row_space(problem))[0]).max()
    elif len(found) * model.coef_.size**2 > 3e8:
        error = newton_step(problem, model)
    else:
        error = np.abs(found - optimum(problem, None if problem.dependent else model)[0]).max()
    assert error < 1e-6, f"a probability is off by {error:.2g}"
