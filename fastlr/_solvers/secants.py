"""What the latest steps have shown of the curvature."""

from collections.abc import Callable

import numpy as np

from fastlr._kernels import Floats, secants
from fastlr._kernels.parts import team_for
from fastlr._machine.board import Team


class Secants:
    """L-BFGS's memory, for flat vectors of one `size`."""

    def __init__(self, size: int, capacity: int = 20) -> None:
        self.memory, self.notes, self.count = np.empty((capacity, 2, size)), np.empty((2, capacity)), 0

    @property
    def newest(self) -> Floats:
        """The last step, and under it the change in the gradient."""
        return self.memory[(self.count - 1) % len(self.memory)]

    def learn(self, step: Floats, change: Floats) -> None:
        self.count += 1
        self.newest[0], self.newest[1] = step, change

    def team(self) -> Team:
        return team_for(10 * self.memory.shape[2])

    def solve(self, vector: Floats, start: Callable[[Floats], Floats]) -> Floats:
        """The inverse Hessian times the vector, which it overwrites. `start` applies the inverse before corrections."""
        if not self.count:
            return start(vector)
        secants.loop(team := self.team(), True, self.memory, self.count, self.notes, None, vector)
        secants.loop(team, False, self.memory, self.count, self.notes, None, solved := start(vector))
        return solved
