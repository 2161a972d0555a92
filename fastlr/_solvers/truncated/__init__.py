"""Truncated Newton: ridge fits in memory whose Hessian is too large to form, and is known only by its products."""
