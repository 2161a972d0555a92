"""What both ways of compiling share: the flags, and the names under which kernels are cached."""

import hashlib
import sys
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

# `contract` allows fused multiply-add and nothing else, so NaN and infinity keep their meaning.
FLAGS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}


def renamed_for_cache(function: FunctionType, *settings: Any) -> FunctionType:
    """Copy the function under a name that changes with the sources, with Numba, and with the `settings`.

    Numba names cache files after the function. It does not notice a changed callee, and processes that add different
    entries to one file at the same time can swap them, so the name must hold everything that the code depends on.
    """
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise RuntimeError(
            "fastlr does not support NUMBA_DISABLE_JIT, since its kernels use vector instructions that plain Python "
            "lacks. Unset that environment variable, or set it to 0."
        )
    identity = _IMPORTED_SOURCES, numba.__version__, function.__module__, settings  # it names a subroutine's symbol too
    key = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__name__}_{key}"
    return renamed


def compile_or_load(dispatcher: Any, signature: tuple[Any, ...]) -> None:
    """Give the dispatcher its machine code, and raise any Ctrl-C that came while LLVM was calling back into Python.

    Python would print that one and go on, and Numba would then fail for lack of the code.
    """
    hook, lost = sys.unraisablehook, []
    sys.unraisablehook = lambda found: lost.append(found) if found.exc_type is KeyboardInterrupt else hook(found)
    try:
        dispatcher.compile(signature)
    finally:
        sys.unraisablehook = hook
        if lost:
            raise KeyboardInterrupt from None


def sources_unchanged() -> bool:
    """Whether the cache may be used. After an upgrade, late imports could make this process a mixture of versions."""
    return _stamps() == _IMPORTED_STAMPS or _sources() == _IMPORTED_SOURCES


def _stamps() -> list[tuple[int, int, int]]:
    return [(each.st_ino, each.st_size, each.st_mtime_ns) for each in map(Path.stat, _FILES)]


def _sources() -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in _FILES)).hexdigest()


_PACKAGE = Path(__file__).parents[2]
_FILES = sorted([*_PACKAGE.glob("_machine/**/*.py"), *_PACKAGE.glob("_kernels/**/*.py")], key=str)
_IMPORTED_STAMPS, _IMPORTED_SOURCES = _stamps(), _sources()
