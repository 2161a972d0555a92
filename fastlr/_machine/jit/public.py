"""Compiling through Numba's public API alone, for the releases that `internal` was not tested with."""

import functools
import hashlib
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name

from fastlr._machine.jit.common import FLAGS, compile_or_load, renamed_for_cache, sources_unchanged

compiler_lock = threading.RLock()


def kernel(function: Any) -> Callable[..., Any]:
    compiled: dict[Any, Any] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        writable = _writable(arguments)
        if (kind := _kind(writable)) not in compiled:
            with compiler_lock:
                compiled[kind] = _compile(function, tuple(map(numba.typeof, writable)))
        return compiled[kind](*writable)

    return call


def overload(function: Any, choose: Any, inline: bool) -> None:
    options: Any = {**FLAGS, "forceinline": inline}
    numba.extending.overload(function, options, strict=False)(choose)


def by_address(callee: Any, signature: Any) -> tuple[Callable[[], int], Callable[..., Any]]:
    """As in `internal`, but the address is ignored, and the callee is compiled into its caller."""
    compiled = numba.njit(**FLAGS)(callee.__wrapped__)
    return lambda: 0, numba.njit(**FLAGS)(lambda address, arguments: compiled(*arguments))


def _writable(value: Any) -> Any:
    """View read-only arrays as writable, since an empty input can stand for an absent output. None is written to."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_writable, value))
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        interface = value.__array_interface__ | {"data": (value.ctypes.data, False)}
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=value))
    return value


def _kind(value: Any) -> Any:
    """All that decides a value's Numba type, found far sooner than by `numba.typeof`."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.c_contiguous, value.flags.f_contiguous
    return (type(value), *map(_kind, value)) if isinstance(value, tuple) else type(value)


@functools.cache
def _compile(function: FunctionType, signature: tuple[Any, ...]) -> Any:
    """Numba would load a damaged file and crash, so its files are deleted unless they match a digest beside them."""
    processor = get_host_cpu_name(), numba.config.CPU_NAME, numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    renamed = renamed_for_cache(function, signature, processor)
    with suppress(RuntimeError, OSError):  # no folder is writable, or the disk is full
        if sources_unchanged():
            dispatcher: Any = numba.njit(nogil=True, cache=True, **FLAGS)(renamed)
            folder, pattern = Path(dispatcher.stats.cache_path), f"*.{renamed.__qualname__}-*.nb[ci]"
            record = folder / f"{renamed.__qualname__}.sha256"
            if not record.exists() or record.read_bytes() != _digest(folder, pattern):
                for file in folder.glob(pattern):
                    file.unlink(missing_ok=True)
            compile_or_load(dispatcher, signature)
            if dispatcher.stats.cache_misses:
                record.write_bytes(_digest(folder, pattern))
            return dispatcher
    return numba.njit(signature, nogil=True, **FLAGS)(renamed)


def _digest(folder: Path, pattern: str) -> bytes:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(folder.glob(pattern)))).digest()
