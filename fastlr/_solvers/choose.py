"""Which route a ridge or unpenalised fit takes. The choice changes the time, never the answer."""

from fastlr._data import Data
from fastlr._kernels import Floats
from fastlr._solvers import plan, small
from fastlr._solvers.objective import Objective, Settings, Solution


def solve(data: Data, ridge: Floats, settings: Settings, start: Floats | None = None) -> Solution:
    """Minimise the loss plus `sum(ridge * theta**2) / 2`. `start` and the solution are for X as given, unshifted.

    Every class must have weight if there is an intercept. Raises `NotFiniteError`.
    """
    first = small.minimise(Objective(data, ridge), start, settings) if plan.compiles(data) else None
    if first and first.converged:
        return first
    from fastlr._solvers import large  # it imports SciPy's LAPACK, which a small fit should not wait for

    if not (first and plan.is_small(data) and len(first.history) < settings.max_iter / 2):
        return large.minimise(data, ridge, settings, start)
    # Newton's method goes on from where separation showed, to name the columns.
    return large.minimise(data, ridge, settings._replace(max_iter=settings.max_iter // 2), first.theta).after(first)
