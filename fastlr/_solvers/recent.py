"""Starts for a ridge fit, from recent fits to the same rows at other strengths."""

import math
from collections import deque

from fastlr._kernels import Floats

_REMEMBERED = 6


class RecentFits:
    def __init__(self) -> None:
        self.fits = deque[tuple[float, Floats]](maxlen=_REMEMBERED)

    def add(self, strength: float, parameters: Floats) -> None:
        self.fits.append((math.log(strength), parameters))

    def start(self, strength: float) -> Floats | None:
        """A new array on the line through the nearest two, since coefficients grow about evenly with the log of C."""
        if not (known := dict(self.fits)):
            return None
        log = math.log(strength)
        near, *others = sorted(known, key=lambda other: abs(other - log))
        if not others:
            return known[near].copy()
        far = next((other for other in others if (other > log) != (near > log)), others[0])
        return known[near] + (known[near] - known[far]) * min((log - near) / (near - far), 1.0)
