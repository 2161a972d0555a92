"""L-BFGS's two loops, and the diagonal that may stand between them. A `held` parameter is marked by 1, and left out.

The `memory` is a ring of pairs, each a step and its change in the gradient, to which `count` have been written.
"""

from fastlr._kernels import Floats
from fastlr._kernels.parts import span, summed
from fastlr._kernels.vectors import dot
from fastlr._machine.board import PARTS, Team, share
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import WIDTH, load, splat, store, total

ALPHA, RHO = range(2)  # rows of `scalars`: the textbook's two numbers for each pair, which the first loop sets


@inner
def _turn(
    part: int, parts: Floats, memory: Floats, places: tuple[int, ...], factor: float, held: Floats | None, x: Floats
) -> None:
    """Add one stored vector to `x`, and in the same read find the next pair's product with `x` and with itself."""
    (added, probe, partner), (begin, end) = places, span(x.size, part, parts)
    along, products = splat(0.0), splat(0.0)
    for j in range(begin, end, WIDTH):
        free, probed = 1.0 - load(held, j, end - j), load(memory, probe + j, end - j)
        value = load(x, j, end - j) + factor * (free * load(memory, added + j, end - j))
        store(x, j, end - j, value)
        along += probed * value
        products += probed * (free * load(memory, partner + j, end - j))
    parts[part, 0], parts[part, 1] = total(along), total(products)


@inner
def run_loop(
    team: Team, first: bool, memory: Floats, count: int, scalars: Floats, held: Floats | None, x: Floats
) -> None:
    """The `first` loop takes the changes out of `x`, from the newest. The second adds the steps, from the oldest."""
    kept, factor, added = min(count, len(memory)), 0.0, -1
    for turn in range(kept + 1 if kept else 0):
        age = min(turn, kept - 1) if first else kept - 1 - min(turn, kept - 1)
        pair = (count - 1 - age) % len(memory)
        step, change = 2 * pair * x.size, (2 * pair + 1) * x.size
        probe, partner = (step, change) if first else (change, step)
        share(team, _turn, (memory, (partner if added < 0 else added, probe, partner), factor, held, x))
        along, product, added = summed(team[PARTS], 0), summed(team[PARTS], 1), partner
        if first and turn < kept:
            scalars[RHO, pair] = 1.0 / product if product > 0.0 else 0.0
            scalars[ALPHA, pair] = along * scalars[RHO, pair]
        factor = -scalars[ALPHA, pair] if first else scalars[ALPHA, pair] - along * scalars[RHO, pair]


@inner
def divide_by_diagonal(inverse: Floats, means: Floats, held: Floats | None, x: Floats, out: Floats) -> None:
    """Multiply by the `inverse` of the Hessian's diagonal for columns centred on their `means`. `out` may be `x`."""
    outputs, width = means.shape
    for k in range(outputs):
        last = (k + 1) * width - 1
        level = x[last]
        for j in range(k * width, last + 1, WIDTH):
            left = last + 1 - j
            centred = load(x, j, left) - level * load(means, j, left)
            store(out, j, left, centred * load(inverse, j, left) * (1.0 - load(held, j, left)))
        out[last] -= dot(means, k * width, out, k * width, width)


loop = kernel(run_loop)
divide = kernel(divide_by_diagonal)
