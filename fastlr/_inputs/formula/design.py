"""A formula and its frame as a design, a response and the rows that are complete."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from fastlr._data.local.design import Design
from fastlr._inputs import clusters, columns, numbers, pairing, predictors
from fastlr._inputs.arguments import Vectors
from fastlr._inputs.coding import Coding, Values, Variable, same_length
from fastlr._inputs.columns import ALL, Categories, Frame, Rows
from fastlr._inputs.formula.expressions import Evaluated, Expression
from fastlr._inputs.formula.grammar import Factor, Formula
from fastlr._inputs.formula.transforms import Category, Counts, Offset

if TYPE_CHECKING:
    from fastlr._inputs.factors import Grouping, Request


class ModelFrame(NamedTuple):
    """A formula's values on the rows that it keeps."""

    data: Any  # the user's frame
    design: Design
    coding: Coding
    values: list[Values]  # each variable's, and then each named offset's
    response: str  # its name
    vectors: Vectors
    rows: Rows  # of the frame
    dropped: int  # the number of rows that were incomplete
    ordered: bool  # whether the response's type, or `C()`, puts its levels in order
    groupings: "list[Grouping]"  # the factors that have fixed or random effects


def read(
    formula: str,
    data: Any,
    intercept: bool,
    arguments: Vectors,
    caller: Mapping[str, Any],
    left_out: Iterable[Any] = (),
    effects: "Request | None" = None,
) -> ModelFrame:
    """Evaluate a formula on a frame. Each of the `arguments` but y is a vector, a column's name or None.

    `.` does not stand for the columns that those or the `effects` name, nor for any that are `left_out`.
    """
    if numbers.is_dask(data):
        raise TypeError("A formula needs its frame in memory. For a Dask frame, pass its columns as X, and y.")
    if not columns.is_frame(data):
        raise TypeError(f"A formula needs data=, a data frame or a dict of columns, not {type(data).__name__}.")
    frame = Frame(data)
    groupings = _groupings(arguments.groups, frame)
    given = {name: getattr(arguments, name) for name in ("weights", "trials", "offset", "strata")} | groupings
    named = {name: value for name, value in given.items() if isinstance(value, str)}
    parsed = Formula(formula, frame.names)
    given |= {name: frame.column(column) for name, column in named.items()}
    given |= (labels := effects.labelled() if effects else {})
    weightless = predictors.weightless(given["weights"], given["trials"])

    expressions: dict[str, Expression] = {}

    def find(factor: Factor, state: dict[str, Any]) -> Evaluated:
        if factor.column is not None:
            if factor.column not in frame and str(factor.column).partition(".dt.")[0] in frame:
                raise ValueError(f"The frame has no column {factor.column!r}. To compute it, write I({factor.column}).")
            return Evaluated(frame.column(factor.column), factor.column)
        expressions[factor.text] = Expression(factor.text, frame, caller, state)
        return expressions[factor.text].learn(frame, weightless)

    left = find(response := parsed.response, {})
    left_columns = expressions.pop(response.text).sources if expressions else [response.column]  # predictions lack it
    terms = parsed.terms([*named.values(), *left_columns, *left_out, *(effects.given if effects else ())])
    if isinstance(left.mark, Counts):
        weightless = predictors.weightless(given["weights"], _vectors(left, given, [])["trials"])
    factors = dict.fromkeys(factor for term in terms for factor in term)
    state: dict[str, Any] = {}
    found = {factor: find(factor, state) for factor in factors}
    sources = {each.column for each in found.values()}.union(*(each.sources for each in expressions.values())) - {None}
    for expression in expressions.values():
        if expression.fitted == {}:  # such as the caller's array, which holds only for the rows that the others read
            expression.fitted = {name: frame.for_arithmetic(name).copy() for name in sources}
    used = {repr(factor.text): each.data for factor, each in (found | {response: left}).items()}
    pairing.require_same_order({"data": data if hasattr(data, "iloc") else None, **used, **given})
    offsets = {factor: found.pop(factor) for factor in list(found) if isinstance(found[factor].mark, Offset)}
    if any(len(term) > 1 and factor in offsets for term in terms for factor in term):
        raise ValueError("An offset cannot be part of an interaction. Put the product inside offset().")
    texts, every = [factor.text for factor in found], list(found.values())
    values = list(map(_values, texts, every))
    parts = [_floats(each, "offset") for each in [*(each.data for each in offsets.values()), given["offset"]]]
    vectors = _vectors(left, given, [each for each in parts if each is not None])

    rows, kept, dropped = _rows(list(zip(map(repr, texts), values, strict=True)), vectors)
    values = list(map(_in_order, texts, every, [_among(own, rows) for own in values]))

    variables = list(map(_variable, texts, every, values))
    places = {factor: v for v, factor in enumerate(found)}
    products = [[places[factor] for factor in term] for term in terms if term and term[0] in places]
    coding = Coding.of(variables, products, intercept and [] in terms)
    if not (products or coding.intercept):
        raise ValueError(f"The formula {formula!r} has no terms, not even an intercept.")
    coding.formula, coding.expressions, coding.offset_column = formula, expressions, named.get("offset")
    coding.needs_offset = arguments.offset is not None and "offset" not in named
    coding.offsets = [Variable(factor.text, each.column) for factor, each in offsets.items()]
    design = coding.layout(values, kept, borrow=effects is not None)
    vectors = {name: _among(vector, rows) for name, vector in vectors.items()}
    vectors["y"] = _reference_first(left, _in_order("y", left, vectors["y"]))
    groups = [vectors.pop(name) for name in groupings]
    vectors["groups"] = groups[0] if len(groups) == 1 else groups
    values += [_among(each, rows) for each in parts[: len(coding.named_offsets(False))]]
    ordered = columns.is_ordered(left.data) or (isinstance(left.mark, Category) and left.mark.levels is not None)
    levels = effects.groupings([vectors.pop(name) for name in labels]) if effects else []
    return ModelFrame(data, design, coding, values, response.text, Vectors(**vectors), rows, dropped, ordered, levels)


def _groupings(groups: Any, frame: Frame) -> dict[str, Any]:
    """Each way of clustering the rows, by the name that an error gives it."""
    listed = isinstance(groups, list | tuple) and frame and len(groups) != frame.n_rows
    several = groups if listed and any(np.ndim(each) or each in frame for each in groups) else clusters.ways_of(groups)
    return clusters.by_name(groups, several or [None])


def _rows(values: list[tuple[str, Values]], vectors: dict[str, Any]) -> tuple[Rows, int, int]:
    """The rows that are complete and have weight, their number, and the number with weight that are incomplete."""
    everything = values + [(name, each) for name, each in vectors.items() if not isinstance(each, Real | None)]
    n, weightless = same_length(dict(everything)), predictors.weightless(vectors["weights"], vectors["trials"])
    kept = np.ones(n, bool) if weightless is None else ~weightless
    weighted = int(np.count_nonzero(kept))
    for _, each in everything:
        kept &= ~columns.missing(each)
    if not (count := int(np.count_nonzero(kept))):
        raise ValueError("Every row has a missing value in some variable of the formula, so none is left to fit.")
    return ALL if count == n else kept, count, weighted - count


def _values(name: str, found: Evaluated) -> Values:
    if np.isscalar(found.data) or found.data is None:
        raise ValueError(f"{name} in the formula is a single value, but needs one for each row.")
    if isinstance(found.mark, Category):
        return columns.categories(found.data, name)
    return columns.read(found.data, repr(name), booleans_as_levels=True)


def _in_order(name: str, found: Evaluated, values: Any) -> Any:
    """The values, with their levels in the order that `C()` lists, if it does."""
    if isinstance(values, Categories) and isinstance(found.mark, Category) and found.mark.levels is not None:
        return values.coded_as(list(found.mark.levels), name).among(ALL)
    return values


def _reference_first(response: Evaluated, y: Any) -> Any:
    """The fit compares every class with the first, so that must be the one that `Treatment()` names."""
    if not (isinstance(y, Categories) and isinstance(response.mark, Category)):
        return y
    levels = list(y.levels)
    reference = levels.pop(_variable("the response", response, y).reference)
    return y.coded_as([reference, *levels], "y")


def _floats(value: Any, name: str) -> Any:
    if value is None or isinstance(value, Real):
        return value
    if columns.is_dated(value, name) or isinstance(found := columns.read(value, name), Categories):
        raise ValueError(f"{name} must be numeric, but holds text, categories or dates.")
    return found


def _vectors(response: Evaluated, given: dict[str, Any], offsets: list[Any]) -> dict[str, Any]:
    """Read y and the other vectors, on all rows of the frame."""
    vectors = {name: _floats(given[name], name) for name in ("weights", "trials")}
    vectors["offset"] = sum(offsets[1:], offsets[0]) if offsets else None
    for name in [name for name in given if name not in vectors]:  # the groups and strata
        vectors[name] = None if given[name] is None else columns.categories(given[name], name)
    if isinstance(response.mark, Counts):
        if given["trials"] is not None:
            raise ValueError("cbind(successes, failures) already gives the trials. Leave trials= out.")
        vectors["trials"] = _floats(response.data, "y") + _floats(response.mark.failures, "y")
    vectors["y"] = _values("y", response) if vectors["trials"] is None else _floats(response.data, "y")
    if response.mark is None and columns.is_dated(response.data, "y"):
        raise ValueError("The response holds dates. Make labels of them, such as whether each is after some day.")
    return vectors


def _among(values: Any, rows: Rows) -> Any:
    if isinstance(values, Categories):
        return values.among(rows)
    return values[rows] if isinstance(values, np.ndarray) else values


def _variable(expression: str, found: Evaluated, values: Values) -> Variable:
    if not isinstance(values, Categories):
        numbered = None if values.ndim == 1 else list(map(str, range(values[0].size)))
        return Variable(expression, found.column, suffixes=found.suffixes or numbered)
    variable = Variable(expression if found.column is None else str(found.column), found.column, values.levels)
    contrasts = found.mark.contrasts if isinstance(found.mark, Category) else None
    if contrasts is None:
        return variable
    try:
        contrasts = contrasts() if isinstance(contrasts, type) else contrasts
        contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
        matrix = contrasts.get_coding_matrix(values.levels)
    except (ValueError, TypeError, IndexError) as error:
        raise ValueError(f"The contrasts in {expression} do not suit its levels: {error}") from error
    if isinstance(contrasts, TreatmentContrasts):
        variable.reference = int(np.asarray(matrix).any(axis=1).argmin())
    else:
        variable.contrasts = np.array(matrix, np.float64)
        variable.suffixes = [f"{type(contrasts).__name__.removesuffix('Contrasts')}.{name}" for name in matrix.columns]
    return variable
