"""What the user is told during a fit: its progress, and the words for separation, collinearity and other faults."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NoReturn

import numpy as np

from fastlr._data import NotFiniteError, Values
from fastlr._inputs import caller, matrices
from fastlr._inputs.errors import MOST_LISTED, listed
from fastlr._inputs.numbers import whole_number
from fastlr._kernels import Floats
from fastlr._solvers.descent import Descent
from fastlr.exceptions import ConvergenceWarning

Names = Sequence[Any] | None
Finding = tuple[str, type[Warning]]  # a warning's message and category

_QUIET: AbstractContextManager[Callable[[int], object]] = nullcontext(lambda done: None)


def columns(which: Sequence[int], names: Names) -> str:
    """Name some columns, as in "columns 'age' and 'dose'" or "column 3"."""
    labels = [str(j) if names is None else repr(names[j]) for j in which]
    return f"column{'s' * (len(labels) != 1)} {listed(labels)}"


def separation(blamed: Sequence[int], names: Names, remedy: str) -> str:
    culprit = "a combination of " * (len(blamed) > 1) + columns(blamed, names) if blamed else "the model"
    return (
        f"The classes are separated: {culprit} predicts some labels perfectly, so no finite coefficients are best. "
        f"{remedy}"
    )


def collinearity(
    dependent: dict[int, list[int]],
    names: Names,
    n_columns: int,
    remedy: str,
    subject: str = "X is",
    within: bool = False,
) -> str:
    relations = []
    for column, partners in list(dependent.items())[:MOST_LISTED]:
        others = [j for j in partners if j < n_columns]
        if others:
            relation = f"a combination of {'the intercept and ' * (n_columns in partners)}{columns(others, names)}"
        else:
            relation = "constant within groups" if within else "constant" if partners else "all zero"
        relations.append(f"{columns([column], names)} is {relation}")
    if len(dependent) > MOST_LISTED:
        relations.append(f"and {len(dependent) - MOST_LISTED:,} more")
    return f"{subject} collinear{' within groups' * within}: {'; '.join(relations)}. {remedy}"


def no_convergence(steps: int, max_iter: int) -> str:
    if steps >= max_iter:
        return f"The fit did not converge in max_iter={max_iter} steps. Raise max_iter, or strengthen the penalty."
    return (
        f"The fit did not converge: after {steps} steps, rounding hid any further progress. Some columns are nearly "
        "collinear, or nearly separate the classes. Drop some, or strengthen the penalty."
    )


def descent_complaint(run: Descent) -> str | None:
    """What to warn of if the cost rose. If it overflowed there is no result, and this raises."""
    if run.safe_rate is None:
        return None
    advice = (
        f"learning_rate={run.rate:g} is too large for the scale of the columns. Use learning_rate={run.safe_rate:.3g}, "
        "which is safe, or standardise the columns so that a larger rate is."
    )
    if not math.isfinite(run.costs[-1]):
        raise ValueError(f"The descent overflowed at step {run.costs.size - 1}: {advice}")
    return f"The cost rose during the descent: {advice}"


def warn_of_gaps(profiled: Floats) -> Floats:
    """Return the results of profiles, with a warning if any is missing."""
    if np.count_nonzero(np.isnan(profiled)):
        message = "Some profiles could not be followed as far as needed, so their results are NaN. Use Wald's there."
        caller.warn(message, ConvergenceWarning)
    return profiled


def progress(verbose: Any, unit: str, total: int | None = None) -> AbstractContextManager[Callable[[int], object]]:
    """A context that gives a function to call with each amount done. It shows a bar if `verbose`."""
    shown = verbose if isinstance(verbose, bool) else whole_number(verbose, "verbose")
    return _bar(unit, total) if shown else _QUIET


@contextmanager
def _bar(unit: str, total: int | None) -> Iterator[Callable[[int], object]]:
    from tqdm import tqdm

    with tqdm(desc="fastlr", unit=unit, total=total) as bar:
        yield bar.update


class ExplainNotFinite(AbstractContextManager[Any]):
    """A context that turns `NotFiniteError` into an error that names the cause. A generator would slow small fits."""

    def __init__(self, X: Values, names: Names) -> None:
        self.X, self.names = X, names

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, NotFiniteError):
            raise_not_finite(self.X, self.names)


def raise_not_finite(X: Values, names: Names) -> NoReturn:
    """Say why a pass gave NaN or infinity."""
    matrices.require_finite(X, names)
    raise ValueError("X is finite, but so large that its products overflow float64. Rescale its columns.") from None
