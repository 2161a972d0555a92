"""Average marginal effects, with their gradients for the delta method."""

from collections import Counter
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastlr._data import Block, blocks, fitted, measures
from fastlr._data.design import Design
from fastlr._data.local import LocalData
from fastlr._kernels import Floats
from fastlr._solvers.shifts import shifted_root
from fastlr.inference import columns
from fastlr.inference.coding import Coding, Values
from fastlr.inference.columns import Categories, Frame
from fastlr.inference.covariance import Covariance
from fastlr.inference.prediction import predictor
from fastlr.inference.source import Source

if TYPE_CHECKING:
    from fastlr.inference.formula import Reading

_STEP = 1e-5  # of a column's spread, for the derivative of an expression


class Effects(NamedTuple):
    names: list[str]
    values: Floats  # (effects, classes)
    std_err: Floats


class Variables(NamedTuple):
    """A formula's own variables, from which its design can be built again with one of them changed."""

    values: list[Values]
    reads: list[list[str]]  # the frame's columns that each numeric variable reads
    columns: dict[str, Any]  # those columns


def tangled(reading: "Reading", data: Any) -> Variables | None:
    """The variables, unless each column of the design is a plain number or a level that can change on its own."""
    coding, frame = reading.coding, Frame(data)
    sources = getattr(coding.evaluate, "sources", {})
    reads = [
        [] if each.levels is not None else sources[each.name] if each.column is None else [each.column]
        for each in coding.variables
    ]
    uses = Counter(name for names in reads for name in names)
    if (
        all(len(term) == 1 for term in coding.terms)
        and all(each.suffixes is None for each in coding.variables)
        and max(uses.values(), default=1) == 1
        and all(reduced or coding.variables[v].levels is None for ((v, reduced),) in coding.terms)
    ):
        return None
    kept = {name: columns.for_arithmetic(frame[name]) for name in uses}
    return Variables(
        deepcopy(reading.values), reads, {name: column[reading.rows].copy() for name, column in kept.items()}
    )


def marginal_effects(source: Source, coding: Coding, covariance: Covariance, discrete: bool) -> Effects:
    data, estimate = source.data, source.estimate
    if discrete and source.variables is not None:
        names, sums, involved = _by_variable(source, coding, source.variables)
    else:
        names, involved = coding.names, [[j] for j in range(data.n_columns)]
        sums = _by_column(source, coding, discrete)
    means = sums / data.totals.weight
    values, gradients = means[..., 0], means[..., 1:]
    std_err = covariance.errors(lambda root: np.linalg.norm(gradients @ shifted_root(root, data.shift), axis=-1))
    infinite = {parameter % data.width for parameter in estimate.unbounded}
    for e, own in enumerate(involved):
        if infinite.intersection(own) or estimate.dependent.keys() >= set(own):
            values[e] = std_err[e] = np.nan
    return Effects(names, values, std_err)


def _by_column(source: Source, coding: Coding, discrete: bool) -> Floats:
    data = source.data
    terms = zip(coding.terms, coding.spans(), strict=True)
    categories = [span for term, span in terms if discrete and coding.variables[term[0][0]].levels is not None]
    shift = np.zeros(data.n_columns) if data.shift is None else data.shift
    bound = predictor(source.estimate, data.shift)
    return data.sum_blocks(partial(fitted.column_effects, predictor=bound, shift=shift, categories=categories))


def _by_variable(source: Source, coding: Coding, variables: Variables) -> tuple[list[str], Floats, list[list[int]]]:
    """The effects' names, their sums and gradients, and the columns that each one changes."""
    data = source.data
    assert isinstance(data, LocalData)
    bound, n = predictor(source.estimate, data.shift), data.n_rows
    names, sums, involved = [], [], []

    def over(X: Any, measure: Any) -> Floats:
        X = X.toarray() if data.shift is not None and not isinstance(X, np.ndarray) else X
        like = {"outputs": data.outputs, "intercept": data.intercept, "shift": data.shift}
        return LocalData(Design(X), data.y, data.weights, data.offset, **like).sum_blocks(measure)  # type: ignore[arg-type]

    def with_level(v: int, level: int) -> Any:
        values = list(variables.values)
        values[v] = Categories(coding.variables[v].levels or [], np.full(n, level))
        return coding.matrix(values, n)

    mean = partial(fitted.mean_chances, predictor=bound)
    done = set()
    for v, variable in enumerate(coding.variables):
        if variable.levels is not None:
            reference = with_level(v, variable.reference)
            base = over(reference, mean)
            for level, label in enumerate(variable.levels):
                if level != variable.reference:
                    names.append(f"{variable.name}[{label}]")
                    sums.append(over(X := with_level(v, level), mean) - base)
                    involved.append(_used(X - reference))
        for name in variables.reads[v]:
            if name not in done and (slopes := _slopes(coding, variables, name, n)) is not None:
                names.append(name)
                sums.append(_derivative(data, bound, slopes))
                involved.append(_used(slopes))
            done.add(name)
    return names, np.array(sums), involved


def _used(X: Any) -> list[int]:
    return np.flatnonzero(abs(X).sum(axis=0)).tolist()


def _slopes(coding: Coding, variables: Variables, name: str, n: int) -> Any:
    """The design's derivative by one of the frame's columns, or None if that is not numeric."""
    x = columns.read(variables.columns[name], name)
    if isinstance(x, Categories):
        return None
    # Steps stay within the column's range, outside which a spline or a log may not exist.
    low, high = np.nanmin(x), np.nanmax(x)
    step = _STEP * (np.minimum(np.nanstd(x), np.maximum(x, _STEP * np.nanmedian(x))) if low > 0 else np.nanstd(x))
    ends = np.maximum(x - step, low), np.minimum(x + step, high)
    designs = []
    for end in ends:
        frame = Frame({**variables.columns, name: end})
        values = list(variables.values)
        for v, variable in enumerate(coding.variables):
            if name in variables.reads[v]:
                assert coding.evaluate
                values[v] = end if variable.column else columns.read(coding.evaluate(variable.name, frame), name)
        designs.append(coding.matrix(values, n))
    width = ends[1] - ends[0]
    return (designs[1] - designs[0]) * np.divide(1, width, out=np.zeros(n), where=width > 0)[:, None]


def _derivative(data: LocalData, bound: fitted.Predictor, slopes: Any) -> Floats:
    chances = blocks.by_row(data, partial(fitted.probabilities, predictor=bound))
    margin_slopes = measures.with_first((slopes @ bound.theta[:, : data.n_columns].T).T)

    def measure(block: Block) -> Floats:
        rows = block.extra.astype(np.intp)
        return fitted.with_gradient(*fitted.rates(chances[:, rows], margin_slopes[:, rows]), block)

    sums = data.sum_blocks(measure, np.arange(data.n_rows, dtype=np.float64))
    weighted = fitted.sensitivities(chances) * data.row_weights(slice(0, data.n_rows))
    direct = np.zeros((*weighted.shape[:2], data.width))
    direct[..., : data.n_columns] = (weighted.reshape(-1, data.n_rows) @ slopes).reshape(*weighted.shape[:2], -1)
    sums[:, 1:] += direct.reshape(len(sums), -1)
    return sums
