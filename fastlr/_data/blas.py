"""BLAS rounds differently on different numbers of threads, so whatever a result reports is computed on one."""

from contextlib import AbstractContextManager, nullcontext

from fastlr._machine.blas import is_serial
from fastlr._machine.threads import serial_blas

_FEW_PARAMETERS = 32
_FEW_PRODUCTS = 2**16
_AS_IT_IS = nullcontext()


def one_thread(parameters: int, rows: int = 0) -> AbstractContextManager[None]:
    """Limit BLAS for work on so many parameters and rows. It never shares out a small job, so that needs no limit."""
    small = parameters <= _FEW_PARAMETERS and rows * parameters * max(parameters, 8) <= _FEW_PRODUCTS
    return _AS_IT_IS if small or is_serial.get() else serial_blas()
