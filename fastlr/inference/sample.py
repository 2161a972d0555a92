"""The rows of a fit: the response, with its weights, trials, offset and groups."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Data
from fastlr._data.design import Design
from fastlr._data.local import LocalData
from fastlr._inputs import labels, numbers
from fastlr._kernels import ABSENT, Floats
from fastlr.inference import columns
from fastlr.inference.columns import Categories


@dataclass
class Response:
    """What a result needs to know of its rows, once they are gone."""

    classes: labels.Labels  # empty for successes out of trials
    totals: Floats  # the weight of each class
    n_obs: float
    saturated_loss: float = 0.0  # of a model that gives each row its own share of successes
    log_choices: float = 0.0  # the sum of the logs of the binomial coefficients
    n_groups: int = 0
    name: str = "y"
    dropped: int = 0  # incomplete rows


class Sample(NamedTuple):
    """In `data`, y is a share of the trials, and the weights are times the trials."""

    data: Data
    response: Response
    has_offset: bool
    trials: Any = ABSENT
    groups: Any = ABSENT  # numbered from zero: on Dask, within each chunk
    group_numbers: Any = ABSENT  # numbered over all the rows


def sample(design: Design, intercept: bool, y: Any, weights: Any, trials: Any, offset: Any, groups: Any) -> Sample:
    """It shares no vector with the user."""
    n = design.n
    weights = ABSENT if weights is None else numbers.row_weights(weights, "weights", n).copy()
    if trials is None:
        classes, codes, kept = labelled(y, weights, n)
        response, trials = Response(classes, ABSENT, float(weights.sum()) if weights.size else n), ABSENT
    else:
        response, codes, weights, trials = counts(y, trials, weights, n)
        require_both_outcomes(response)
        kept = np.ones(2, bool)
    outputs = 1 if response.classes.size <= 2 else response.classes.size
    offset = ABSENT if offset is None else kept_offset(offset, n, kept)
    data = LocalData(design, codes, weights, offset, outputs=outputs, intercept=intercept)
    response.totals = data.totals.classes
    if groups is None:
        return Sample(data, response, bool(offset.size), trials)
    groups, response.n_groups = _groups(groups, weights, n)
    return Sample(data, response, bool(offset.size), trials, groups, groups)


def labelled(y: Any, weights: Floats, n: int) -> tuple[labels.Labels, Floats, Any]:
    """The classes with weight, each row's number among them, and which of y's classes those are."""
    if columns.has_order(y := columns.alone(y)):
        y = columns.categories(y, "y")
        columns.require_complete(y, "y")
        y = y.among(columns.ALL)
    if isinstance(y, Categories):
        classes, codes = np.array(y.levels, object), labels.label_vector(y.codes, n).astype(np.float64)
    else:
        classes, codes = labels.encode(labels.label_vector(y, n))
    kept: Any = (True,) * classes.size
    if weights.size and not (kept := np.bincount(whole := codes.astype(np.intp), weights) > 0).all():
        classes, codes = classes[kept], np.maximum(np.cumsum(kept) - 1.0, 0)[whole]
    if classes.size < 2:
        raise ValueError(
            f"y has only one class{' with any weight' * bool(weights.size)}, {classes.tolist()[0]!r}. A fit needs rows "
            "of at least 2 classes."
        )
    return classes, codes, kept


def counts(y: Any, trials: Any, weights: Floats, n: int) -> tuple[Response, Floats, Floats, Floats]:
    """The response, each row's share of successes, its weight times its trials, and its trials."""
    from scipy.special import gammaln, xlogy

    trials = _whole(np.full(n, trials) if isinstance(trials, Real) else trials, "trials", n, "")
    y = _whole(y, "y", n, " With trials, y counts successes: for proportions, pass y * trials.")
    if (over := y > trials).any():
        at = over.argmax()
        raise ValueError(
            f"y is {y[at]:g} at position {at}, but trials is {trials[at]:g}. y counts successes among them."
        )
    repeats, failures, divisor = weights if weights.size else np.ones(n), trials - y, np.maximum(trials, 1)
    response = Response(
        np.empty(0),
        np.array([repeats @ failures, repeats @ y]),
        float(repeats @ (trials > 0)),
        -float(repeats @ (xlogy(y, y / divisor) + xlogy(failures, failures / divisor))),
        float(repeats @ (gammaln(trials + 1) - gammaln(y + 1) - gammaln(failures + 1))),
    )
    return response, y / divisor, repeats * trials, trials


def require_both_outcomes(response: Response) -> None:
    if not response.totals.all():
        raise ValueError("y has only one class: a fit needs both successes and failures among the trials.")
    numbers.row_weights(response.totals.sum(), "weights times trials", 1)


def _whole(value: Any, name: str, n: int, advice: str) -> Floats:
    values = numbers.require_within(numbers.vector(value, name, n), name, np.inf, "A count cannot be negative.")
    whole = np.rint(values)
    if (off := np.abs(values - whole) > 1e-6 * np.maximum(whole, 1)).any():
        raise ValueError(f"{name} is {values[off.argmax()]:g} at position {off.argmax()}, but must be whole.{advice}")
    return whole


def kept_offset(offset: Any, n: int, kept: Any) -> Floats:
    if len(kept) == 2:
        return numbers.row_offsets(offset, n).copy()
    each = numbers.row_offsets(offset, n, len(kept)).reshape(n, -1)[:, np.asarray(kept)]
    return each[:, 1] - each[:, 0] if each.shape[1] == 2 else each.flatten()


def _groups(groups: Any, weights: Floats, n: int) -> tuple[Floats, int]:
    """Each row's number among the groups that have weight, and how many those are."""
    if not isinstance(groups, Categories):
        groups = columns.categories(groups, "groups")
    if groups.codes.size != n:
        raise ValueError(f"groups has {groups.codes.size} labels, but needs {n}, one for each row of X.")
    columns.require_complete(groups, "groups")
    used = np.bincount(groups.codes, weights if weights.size else None) > 0
    return np.maximum(np.cumsum(used) - 1.0, 0)[groups.codes], require_clusters(int(used.sum()))


def require_clusters(count: int) -> int:
    if count < 2:
        raise ValueError("groups has only one cluster, but cluster errors need at least 2, and are best with dozens.")
    return count
