"""Fits under an L1 penalty or bounds, and paths of fits under any penalty. `routes` is the way in."""
