"""Sparse fits with unpenalised columns, in time that follows the nonzeros.

The rank and the separated rows are settled first. What remains is known to have an optimum, and needs no Hessian.
"""
