"""Kernels for rows that have an effect for each level of some factors.

`codes` has a row for each factor, and numbers the levels of all the factors in one sequence. The rows of the data are
sorted by the last factor, whose levels are called *groups*, and `starts` says where each group begins. The *other*
factors' levels have the lowest numbers.

A *table* has shape `(blocks, levels, WIDTH)`. Each of its lanes holds the effects that were fitted to one column.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Codes: TypeAlias = NDArray[np.uint32]  # unsigned, so that indexing with them needs no test for a negative
Places: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.uint8]

MOST_NODES = 256  # of a quadrature: as many as `lanes.scratch` holds
