"""What the calls for many fits share: reading their arguments, running their blocks, and their one warning."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlr._batches.formulas import Formula, Kept
from fastlr._batches.standard_errors import StandardErrors
from fastlr._data import Indices, NotFiniteError
from fastlr._inputs import caller, matrices, pairing, predictors, reader
from fastlr._inputs.arguments import Options, Vectors
from fastlr._inputs.labels import Encoded
from fastlr._inputs.predictors import Predictors
from fastlr._inputs.problem import Problem
from fastlr._results import messages
from fastlr._results.many import ManyFits, Status, tally
from fastlr._results.messages import Finding
from fastlr._solvers import batched
from fastlr.exceptions import CollinearityWarning, ConvergenceWarning, SeparationWarning

_GRAVEST_FIRST = (SeparationWarning, CollinearityWarning, ConvergenceWarning, UserWarning)


class Call:
    """The checked options of one call. `others` holds its remaining arguments that have rows, by name."""

    def __init__(
        self,
        others: dict[str, Any],
        given: Vectors,
        cov: Any,
        weight_type: Any,
        firth: Any,
        verbose: Any,
        groups_name: str = "groups",
    ) -> None:
        if not (isinstance(firth, bool | np.bool_) or (isinstance(firth, str) and firth == batched.FALLBACK)):
            raise ValueError(f"firth must be True, False or 'fallback', not {firth!r}.")
        self.firth: bool | str = firth if isinstance(firth, str) else bool(firth)
        self.given, self.verbose, self.groups_name = given, verbose, groups_name
        self.options = Options.of(given, cov, weight_type, firth=bool(firth)).checked(groups_name)
        self.kept: Kept | None = None  # if there is a formula
        if formula := next((each for each in others.values() if isinstance(each, Formula)), None):
            pairing.require_same_order({"data": formula.data, **others})  # reading it checks the vectors
        else:
            reader.require_same_order(others, given, groups_name)

    def predictors(self, X: Any, name: str = "X") -> Predictors:
        """X, coded as `logit` codes it. It is checked now, so that a stray NaN does not end a long run halfway."""
        if isinstance(X, Formula):
            found, self.given, self.kept = X.read(self.given)
        else:
            found = predictors.read(X, self.given, self.options)
        matrices.require_finite(found.design, found.names, name)
        return found

    def problem(self, X: Predictors, y: Encoded | None = None) -> Problem:
        """All the rows as one problem of two classes, whose y is the call's own unless another is given."""
        given = self.given if y is None else self.given._replace(y=y)
        problem = reader.with_vectors(X, given, self.options, self.groups_name)
        if not (count := problem.response.classes.size):
            raise ValueError("y holds proportions, but must hold class labels here.")
        if count > 2:
            raise ValueError(f"y has {count} classes, but many fits take two. Fit one class against another.")
        self.errors = StandardErrors(problem, self.options)
        return problem

    def run(
        self, make_block: batched.MakeBlock, blocks: list[range], reported: Indices, width: int, labels: Any, unit: str
    ) -> ManyFits:
        """Run a fit of `width` terms for each label, with any progress bar."""
        try:
            with messages.progress(self.verbose, "fit", labels.size) as report:
                fits = batched.run(make_block, blocks, True, reported, self.firth, report, self.errors.robust())
        except NotFiniteError:
            message = "The data is finite, but so large that its products overflow float64. Rescale it."
            raise ValueError(message) from None
        problem = self.errors.whole
        assert problem.coding
        classes = reader.whole_classes(problem.response.classes) if self.kept else problem.response.classes
        terms, dropped = ["Intercept", *problem.coding.names], self.kept.dropped if self.kept else 0
        many = ManyFits(*fits, terms, labels, unit, event=classes[1:].repeat(labels.size), n_dropped=dropped)
        return self.errors.completed(many, width)


def warn(many: ManyFits, shared: Sequence[Finding] = ()) -> None:
    """Give one warning, in the gravest category: what is `shared` by all the fits, and how many of them failed."""
    findings, failed = list(shared), many.counts
    failed.pop(Status.CONVERGED, None)
    if failed:
        message = (
            f"{sum(failed.values()):,} of {len(many):,} fits have no estimate, and read NaN: {tally(failed)}. The "
            "result's status says which."
        )
        if Status.SEPARATED in failed:
            remedy = " Use firth='fallback' for finite estimates under separation." * (many.cov_type == "model")
            findings.append((message + remedy, SeparationWarning))
        else:
            findings.append((message, CollinearityWarning if Status.COLLINEAR in failed else ConvergenceWarning))
    lacking = many.converged & np.isnan(many.std_err).reshape(len(many), -1).any(axis=1)
    if many.cov_type != "model" and lacking.any():
        message = (
            f"In {lacking.sum():,} fits cov={many.cov_type!r} has no estimate of some errors, which read NaN: there "
            "are too few rows or clusters, in all or in a stratum, or a term rests on a single cluster."
        )
        findings.append((message, UserWarning))
    if findings:
        sentences, categories = zip(*findings, strict=True)
        caller.warn(" ".join(sentences), min(categories, key=_GRAVEST_FIRST.index))
