"""The sigmoid, or its log, of an array of any shape and type."""

from typing import Any

import numpy as np

from fastlr._inputs import numbers
from fastlr._kernels import scalar
from fastlr._kernels.parts import team_if_any

_F64, _F32 = np.dtype(np.float64), np.dtype(np.float32)
_VALUE_WORK = 3  # for a sigmoid, as `_data.local.design` counts work
_SLICE = 2**24  # values for one call, so that Ctrl-C is answered


def elementwise(logs: bool, z: Any, out: Any) -> Any:
    """The sigmoids of z, or their `logs`. They are written to `out`, unless that is None."""
    if out is None and type(z) is np.ndarray and z.dtype is _F64 and z.ndim == 1 and z.size <= _SLICE:
        out = np.empty(z.size)
        scalar.sigmoids(team_if_any(z, _VALUE_WORK * z.size, 0), logs, z.ravel(), out)
        return out
    z = numbers.real_array(z, "z")
    z = np.asarray(z, _F32 if z.dtype.kind == "f" and z.dtype.itemsize <= 4 else _F64)
    order: Any = "F" if z.flags.f_contiguous else "C"
    direct = False  # whether the kernel can write straight to `out`
    if out is not None:
        if not isinstance(out, np.ndarray) or out.dtype.kind != "f":
            raise TypeError(f"out must be an array of floats, not {getattr(out, 'dtype', type(out).__name__)}.")
        if out.shape != z.shape or not out.flags.writeable:
            raise ValueError(f"out must be writable and have the shape of z, {z.shape}. Its shape is {out.shape}.")
        direct = out.dtype == z.dtype and out.flags[order] and (out is z or not np.may_share_memory(z, out))
    result = np.asarray(out) if direct else np.empty(z.shape, z.dtype, order)
    source, target = z.ravel(order), result.ravel(order)
    for at in range(0, z.size, _SLICE):
        team = team_if_any(z, _VALUE_WORK * min(z.size - at, _SLICE), 0)
        scalar.sigmoids(team, logs, source[at : at + _SLICE], target[at : at + _SLICE])
    if out is None:
        return result if result.ndim else result[()]
    if not direct:
        out[...] = result
    return out
