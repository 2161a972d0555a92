"""Fits with an effect for each level of some factors: fixed effects, and random intercepts.

The Hessian of one factor's effects is diagonal, so the largest factor is eliminated exactly. What is left of the other
factors is solved by conjugate gradients. `_kernels/grouped` defines groups, codes and tables.
"""
