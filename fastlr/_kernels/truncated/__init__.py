"""The passes and Hessian products of truncated Newton."""
