"""The reader's second step: from the tally of all rows, choose the classes, the family and what the weights mean."""

from collections.abc import Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from fastlr._inputs import labels, numbers
from fastlr._inputs.arguments import Options
from fastlr._inputs.errors import quoted
from fastlr._inputs.labels import Labels
from fastlr._inputs.outcomes import Outcome, Tally
from fastlr._inputs.problem import Response
from fastlr._kernels import Floats
from fastlr._models.families import BINARY, Family, Softmax, family_for
from fastlr._models.ordinal import Ordinal

MOST_COEFFICIENTS = 10**9  # of a classifier: 8 GB, and a fit holds many arrays of their size
_LEAST_GAP = 1e-10


class Recoding(NamedTuple):
    """How the checked vectors of any rows become those that the solvers take."""

    family: Family
    offset_columns: int  # that the user's offset must have
    factors: Floats | float | None  # multiply the weights: one for each class of the tally, or one for all
    class_numbers: Floats | None = None  # in the fit, for each class of the tally, if they differ
    present: Any = None  # a mask of the classes that are in the fit, if some are left out

    def apply(self, outcome: Outcome, offset: Any) -> tuple[Floats, Floats, Floats]:
        """The y, weights and offset of a `LocalData`."""
        y, weights, factors = outcome.y, outcome.row_weights, self.factors
        if isinstance(factors, np.ndarray):
            weights = factors[y.astype(np.intp)] * (weights if weights.size else 1)
        elif factors is not None and weights.size:
            weights = weights * factors
        if self.class_numbers is not None:
            y = self.class_numbers[y.astype(np.intp)]
        return y, weights, self.offset(offset, y.size)

    def offset(self, offset: Any, n: int) -> Floats:
        """The offset of n rows, flat and row by row, with a value for each of the family's outputs."""
        values = numbers.row_offsets(offset, n, self.offset_columns)
        if self.present is None or not values.size:
            return values
        return self.family.by_output(values.reshape(n, -1).T[self.present]).T.ravel()


def choose(tally: Tally, shape: tuple[int, int], options: Options) -> tuple[Recoding, Response]:
    """The recoding for rows with this tally and an X of this shape, and the response that it leads to."""
    if tally.weighted:
        numbers.require_total(tally.weight, options.weights_name)
    if options.classifier:
        return _for_classifier(tally, shape, options)
    weight_type = _weight_type(tally, options)
    factor = tally.rows / tally.weight if weight_type == "sampling" and tally.rows else 1.0  # for a mean of 1
    if tally.form == "labels":
        recoding, classes, totals = _for_labels(tally, factor, options)
    else:
        _check_counts(tally, options)
        recoding, classes, totals = Recoding(BINARY, BINARY.outputs, factor), np.empty(0), tally.class_weights
    totals = totals if factor == 1 else totals * factor
    response = Response(classes, totals, 0, tally.saturated_loss * factor, weight_type=weight_type)
    response.n_obs = tally.rows if response.rows_are_observations else tally.weight
    response.ordered = options.ordered
    response.fractional = tally.form == "proportions" and weight_type != "trials"
    response.log_choices = 0.0 if response.fractional else tally.log_choices * factor
    return recoding, response


def _for_classifier(tally: Tally, shape: tuple[int, int], options: Options) -> tuple[Recoding, Response]:
    """A class without weight stays among a classifier's classes. With an intercept it is left out of the fit."""
    classes, totals, factors = tally.classes, tally.class_weights, None
    family = family_for(classes.size)
    labels.require_few_classes(classes.size, shape[0])
    if (size := family.outputs * shape[1]) > MOST_COEFFICIENTS:
        raise ValueError(
            f"The {shape[1]:,} columns of X and the {classes.size:,} classes of y need {size:,} coefficients, but the "
            f"limit is {MOST_COEFFICIENTS:,}. Use fewer columns or classes."
        )
    if options.class_weight is not None:
        factors = _class_factors(options.class_weight, classes, totals)
        with np.errstate(over="ignore"):
            numbers.require_total((totals := totals * factors).sum(), "class_weight times sample_weight")
    present = _with_weight(classes, totals)
    if present is None or not options.intercept:
        return Recoding(family, family.outputs, factors), Response(classes, totals, tally.weight)
    recoding = Recoding(Softmax(int(present.sum())), family.outputs, factors, _renumbered(present), present)
    return recoding, Response(classes, totals[present], tally.weight)


def _for_labels(tally: Tally, factor: float, options: Options) -> tuple[Recoding, Labels, Floats]:
    """The recoding, the classes that have weight, and their weights. The reference is first, and any event last."""
    classes, totals, class_numbers = tally.classes, tally.class_weights, None
    family = family_for(classes.size)
    present, offset_columns = _with_weight(classes, totals), family.outputs
    if options.event is not None or options.reference is not None:
        order = _order(classes, totals > 0, options)
        classes, totals, class_numbers = classes[order], totals[order], np.argsort(order).astype(np.float64)
        present = None if present is None else present[order]
    if present is not None:
        places = slice(None) if class_numbers is None else class_numbers.astype(np.intp)
        classes, totals, class_numbers = classes[present], totals[present], _renumbered(present)[places]
        family = family_for(classes.size)
    if options.kind == "ordinal":
        if tally.weighted:
            _require_gaps(classes, totals)
        return Recoding(Ordinal(classes.size), 1, factor, class_numbers), classes, totals
    if options.event is not None and classes.size > 2:
        raise ValueError(
            f"event is for two classes, but y has {classes.size}. Name the base class with reference=, or fit "
            f"y == {options.event!r} to compare that class with all the rest."
        )
    return Recoding(family, offset_columns, factor, class_numbers, present), classes, totals


def _require_gaps(levels: Labels, totals: Floats) -> None:
    """Refuse a level so light that rounding would hide the gap between the thresholds on either side of it."""
    lighter_side = np.minimum(totals.cumsum(), totals[::-1].cumsum()[::-1])
    if (faint := totals < _LEAST_GAP * lighter_side).any():
        raise ValueError(
            f"The level {levels.tolist()[faint.argmax()]!r} of y has under {_LEAST_GAP:g} of the weight on each side "
            "of it, so its thresholds cannot be told apart. Merge it with a neighbour, or drop its rows."
        )


def _check_counts(tally: Tally, options: Options) -> None:
    if options.event is not None or options.reference is not None:
        raise ValueError("event and reference name classes, but y holds counts or proportions of the event itself.")
    if not tally.class_weights.all():
        raise ValueError("y has only one class: a fit needs both successes and failures among the trials.")
    numbers.require_total(sum(tally.class_weights.tolist()), "weights times trials")


def _with_weight(classes: Labels, totals: Floats) -> Any:
    """A mask of the classes that have weight, or None if all do. There must be two."""
    if classes.size > 1 and 0 not in totals.tolist():
        return None
    if np.count_nonzero(present := totals > 0) < 2:
        raise ValueError(
            f"y has only one class{' with any weight' * (classes.size > 1)}, {classes[present].tolist()[0]!r}. A fit "
            "needs rows of at least 2 classes."
        )
    return present


def _renumbered(present: Any) -> Floats:
    """Each class's number among those that are present. The others have no weight, so any number will do."""
    return np.maximum(np.cumsum(present) - 1.0, 0)


def _order(classes: Labels, present: Any, options: Options) -> list[int]:
    first = _place(classes, present, options.reference, "reference")
    last = _place(classes, present, options.event, "event")
    if first == last:
        raise ValueError(f"event and reference are both {options.event!r}. Name different classes, or only one.")
    return first + [k for k in range(classes.size) if k not in first + last] + last


def _place(classes: Labels, present: Any, label: Any, name: str) -> list[int]:
    """A list that holds the label's place among the classes, and is empty if no label is given."""
    if label is None:
        return []
    if np.ndim(label):
        raise TypeError(f"{name} must be a single label of y, not a {type(label).__name__}.")
    text = label if isinstance(label, Number | str | bytes) else str(label)  # as a categorical's levels are held
    for k, each in enumerate(classes):
        if present[k] and each == (text if isinstance(each, str) else label):
            return [k]
    shown = quoted(classes[present].tolist())
    raise ValueError(f"{name} is {label!r}, but y has no such class with any weight. Choose one of {shown}.")


def _class_factors(class_weight: Any, classes: Labels, totals: Floats) -> Floats:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.divide(totals.sum() / np.count_nonzero(totals), totals, out=np.zeros(totals.size), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict of weights by class, not {class_weight!r}.")
    known = set(names := classes.tolist())
    # A fold may lack a class, so a stray key is an error only if some class went without.
    if (strays := [key for key in class_weight if key not in known]) and any(n not in class_weight for n in names):
        raise ValueError(f"class_weight names {strays}, which y does not hold. Its classes are {names}.")
    return np.array([numbers.positive_number(class_weight.get(n, 1), "class_weight", zero=True) for n in names])


def _weight_type(tally: Tally, options: Options) -> str | None:
    """What the weights mean: "frequency", "sampling", or the "trials" of proportions. It is None without any."""
    if options.stratified or options.weight_type == "sampling":
        return "sampling"
    if not tally.weighted:
        return None
    if options.weight_type or (not tally.fractional and round(tally.weight) == tally.rows):  # or all are 0 and 1
        return "frequency"
    if tally.fractional:
        return "frequency" if options.cov == "model" else "sampling"
    if tally.form == "proportions":
        return "trials"
    if options.cov in ("HC0", "HC1", "HC3", "cluster") and not options.clustered:
        raise ValueError(
            f"The weights are whole numbers, so cov={options.cov!r} needs to know what they mean. Pass "
            "weight_type='frequency' if a row stands for that many observations, or weight_type='sampling' for "
            "survey or inverse-probability weights, as R's vcovHC reads them."
        )
    return "frequency"
