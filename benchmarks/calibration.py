"""Find the loosest tolerance at which a peer reaches the optimum, and remember it between runs."""

import contextlib
import json
import math
import signal
from collections.abc import Callable, Iterator
from typing import Any, NoReturn
from unittest import mock

from benchmarks.results import FOLDER

GAP = 1e-8
"""How far above the optimum, relatively, an objective may be and count as the same answer."""

TOLERANCES = [float(f"{digit}e{power}") for power in range(3, -13, -1) for digit in (3, 1)]
MEMORY = FOLDER / "calibration.json"


def remember(key: str, find: Callable[[], Any]) -> Any:
    """The value saved under `key`, found and saved now if there is none."""
    if key not in _recall():
        value = find()
        FOLDER.mkdir(exist_ok=True)
        MEMORY.write_text(json.dumps(_recall() | {key: value}, indent=1, sort_keys=True))
    return _recall()[key]


def _recall() -> dict[str, Any]:
    return json.loads(MEMORY.read_text()) if MEMORY.exists() else {}


def loosest_tolerance(gap_at: Callable[[float], float], patience: float) -> float | str:
    """Bisect for the loosest tolerance that reaches GAP, giving up on any fit after `patience` seconds.

    Returns the tolerance or, if there is none, words that say how the peer fell short.
    """
    found, closest, timeouts = None, math.inf, 0
    candidates = TOLERANCES
    while candidates:
        middle = len(candidates) // 2
        try:
            with time_limit(patience):
                gap = gap_at(candidates[middle])
        except TimeoutError:
            timeouts += 1
            candidates = candidates[:middle]
            continue
        closest = min(closest, gap)
        if gap <= GAP:
            found, candidates = candidates[middle], candidates[:middle]
        else:
            candidates = candidates[middle + 1 :]
    return found or (f"not within {patience:.2g} s" if timeouts else f"falls short, at a gap of {closest:.0e}")


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise TimeoutError in the block once `seconds` have passed on the real-time timer."""

    def interrupt(*_: object) -> NoReturn:
        raise TimeoutError

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        # In a callback from C, as in liblinear's printing, the interruption is reported and goes no further.
        with mock.patch("sys.unraisablehook"):
            yield
        if signal.getitimer(signal.ITIMER_REAL)[0] == 0:
            raise TimeoutError
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
