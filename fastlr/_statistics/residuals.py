"""Each row's residual, as R's `glm` defines it. Shares and probabilities have a row for each class."""

import numpy as np

from fastlr._kernels import Floats

KINDS = ("deviance", "pearson", "response")


def residuals(kind: str, shares: Floats, chances: Floats, weights: Floats) -> Floats:
    """A residual for each row. With three or more classes, all kinds but the deviance's have one for each class."""
    from scipy.special import kl_div

    gaps, two = shares - chances, len(chances) == 2
    if kind == "response":
        return gaps[1] if two else gaps.T
    if kind == "pearson":
        each = gaps * np.sqrt(weights / np.maximum(chances, 1e-300))
        return np.asarray(np.copysign(np.hypot(*each), gaps[1] - gaps[0])) if two else each.T
    sizes = np.sqrt(2 * weights * np.maximum(kl_div(shares, chances).sum(axis=0), 0))
    return np.asarray(np.copysign(sizes, gaps[1] - gaps[0]) if two else sizes)
