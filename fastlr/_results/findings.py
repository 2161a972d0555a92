"""What a classifier warns of, given where its solver stopped."""

from fastlr._inputs.penalties import Regulariser
from fastlr._inputs.problem import Problem
from fastlr._results import messages
from fastlr._results.messages import Finding
from fastlr._solvers.objective import Solution
from fastlr.exceptions import CollinearityWarning, SeparationWarning


def findings_of(
    solution: Solution,
    problem: Problem,
    regulariser: Regulariser,
    strength: float,
    max_iter: int,
    unconverged: type[Warning],
) -> list[Finding]:
    """`unconverged` is the category for a fit that stopped short, since the estimators have one of their own."""
    data, names = problem.data, problem.names
    penalise = "a penalty_factor above 0" if strength else "a finite C"
    findings: list[Finding] = []
    if solution.dependent:
        remedy = f"Each of these has a coefficient of 0. Drop them, or share out their effects with {penalise}."
        message = messages.collinearity(solution.dependent, names, data.n_columns, remedy)
        findings.append((message, CollinearityWarning))
    elif data.width > data.totals.rows and data.width - regulariser.held(data, strength).sum() > data.totals.rows:
        message = f"X is collinear, as it has more {'unpenalised ' * bool(strength)}columns than rows. Use {penalise}."
        findings.append((message, CollinearityWarning))
    if solution.separation is not None:
        remedy = f"The predictions are sound, but those coefficients' sizes mean nothing. Use {penalise}."
        findings.append((messages.separation(solution.blamed, names, remedy), SeparationWarning))
    elif not solution.converged:
        findings.append((messages.no_convergence(len(solution.history), max_iter), unconverged))
    return findings
