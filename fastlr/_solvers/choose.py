"""Which route a ridge or unpenalised fit takes. The choice changes the time, never the answer."""

from fastlr._data import Data
from fastlr._kernels import Floats
from fastlr._solvers import small
from fastlr._solvers.objective import Objective, Settings, Solution


def solve(data: Data, ridge: Floats, settings: Settings, start: Floats | None = None) -> Solution:
    """Minimise the loss plus `sum(ridge * theta**2) / 2`. `start` and the solution are for X as given, unshifted.

    Every class must have weight if there is an intercept. Raises `NotFiniteError`.
    """
    if small.suits(data) and (solution := small.minimise(Objective(data, ridge), start, settings)):
        return solution
    from fastlr._solvers import large  # it imports SciPy's LAPACK, which a small fit should not wait for

    return large.minimise(data, ridge, settings, start)
