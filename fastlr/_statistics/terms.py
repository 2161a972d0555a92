"""A model's terms in R's sense, each of which may have several columns, as a category or a spline has."""

from dataclasses import replace
from typing import NamedTuple

from fastlr._inputs.coding import Coding, Variable


class Term(NamedTuple):
    name: str
    variables: frozenset[int]
    columns: range  # of the design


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
