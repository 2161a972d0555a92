"""A model's terms in R's sense, each of which may have several columns, as a category or a spline has."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Indices
from fastlr._inputs.coding import Coding, Variable, is_spanned


class Term(NamedTuple):
    name: str
    variables: frozenset[int]
    columns: range  # of the design


class Smaller(NamedTuple):
    """A model without some terms: that whose design is `X @ sums`, less the `zeroed` columns."""

    columns: tuple[int, ...]  # of the terms that it lacks
    zeroed: tuple[int, ...]
    sums: Any = None  # a square sparse matrix, or None for the identity
    differences: Any = None  # its inverse, which gives the coefficients of the new columns


def with_variables(coding: Coding) -> Coding:
    """The coding or, if the fit was given the design itself, one in which each column is a variable and a term."""
    if coding.variables or not coding.names:
        return coding
    variables = [Variable(name, name) for name in coding.names]
    return replace(coding, variables=variables, terms=[[(v, False)] for v in range(len(variables))])


def model_terms(coding: Coding) -> list[Term]:
    """The terms after the intercept."""
    coding = with_variables(coding)
    return [
        Term(":".join(coding.variables[v].name for v, _ in term), frozenset(v for v, _ in term), span)
        for term, span in zip(coding.terms, coding.spans(), strict=True)
    ]


def containing(term: Term, terms: list[Term]) -> list[int]:
    """The columns of the interactions that a term is part of."""
    return [j for other in terms if term.variables < other.variables for j in other.columns]


def without(coding: Coding, columns: tuple[int, ...]) -> Smaller:
    """The model without the terms that have these columns, whatever the coding of the others.

    In `0 + g + h`, the columns of g add up to the constant, which is why h has none for its reference level. So the
    model without g keeps their sum, in place of the first.
    """
    if not (tables := list(_shared(with_variables(coding), set(columns)))):
        return Smaller(columns, columns)
    from scipy import sparse

    sums = differences = identity = sparse.eye_array(len(coding.names), format="csr")
    for table in tables:
        others, firsts = (each.ravel() for each in np.broadcast_arrays(table[1:], table[0]))
        step = sparse.csr_array((np.ones(others.size), (others, firsts)), identity.shape)
        sums, differences = sums @ (identity + step), (identity - step) @ differences
    kept = {j for table in tables for j in table[0].tolist()}
    return Smaller(columns, tuple(j for j in columns if j not in kept), sums, differences)


def _shared(coding: Coding, dropped: set[int]) -> Iterator[Indices]:
    """The columns of each dropped term whose sum over a category belongs to a term that stays, by its levels."""
    terms = list(zip(coding.terms, coding.spans(), strict=True))
    numeric = {v for v, variable in enumerate(coding.variables) if variable.levels is None}
    for term, span in terms:
        for axis, (v, reduced) in enumerate(reversed(term)):  # the first variable changes fastest
            if reduced or v in numeric or span.start not in dropped:
                continue
            staying = (set(dict(other)) for other, own in terms if own.start not in dropped)
            if is_spanned(set(dict(term)) - {v}, staying, numeric):
                sizes = [coding.variables[u].size(own) for u, own in reversed(term)]
                yield np.moveaxis(np.reshape(span, sizes), axis, 0).reshape(sizes[axis], -1)
