"""BLAS rounds differently on different numbers of threads, so whatever a result reports is computed on one."""

from contextlib import AbstractContextManager, nullcontext

from fastlr._machine.threads import serial_blas

_FEW_PARAMETERS = 32
_FEW_PRODUCTS = 2**16
_AS_IT_IS = nullcontext()


def one_thread(parameters: int, rows: int = 0) -> AbstractContextManager[None]:
    """For work on a covariance and so many rows. No BLAS shares out a small job, which the limit would only slow."""
    small = parameters <= _FEW_PARAMETERS and rows * parameters * max(parameters, 8) <= _FEW_PRODUCTS
    return _AS_IT_IS if small else serial_blas()
