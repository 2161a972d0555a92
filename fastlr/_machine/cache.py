"""Numba's disk cache, changed to load sooner and to read a folder that another user filled."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching


def _also_read_only(locator: Any) -> Any:
    """Numba passes over a folder that it cannot write to, even one that already holds the kernel."""

    class Locator(locator):
        def __init__(self, function: Any, source: str) -> None:
            super().__init__(function, source)
            self.pattern = f"*.{function.__qualname__}-*.nbi"

        def ensure_cache_path(self) -> None:
            try:
                super().ensure_cache_path()
            except OSError:
                if not any(Path(self.get_cache_path()).glob(self.pattern)):
                    raise

    return Locator


class _Files(caching.CompileResultCacheImpl):
    _locator_classes = [  # noqa: RUF012
        _also_read_only(caching.UserProvidedCacheLocator),
        _also_read_only(caching.InTreeCacheLocator),
        caching.UserWideCacheLocator,
    ]


class Cache(caching.FunctionCache):
    _impl_class = _Files

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all of its compiler's tables, which a cached kernel does not need."""
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a read-only or full disk costs the next process time, and no more
            super().save_overload(signature, compiled)
