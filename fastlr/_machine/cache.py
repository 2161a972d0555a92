"""Numba's disk cache, changed to verify its entries, to load sooner and to read a folder that another user filled."""

import hashlib
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching


def _also_read_only(locator: Any) -> Any:
    """Numba passes over a folder that it cannot write to, even one that already holds the kernel."""

    class Locator(locator):
        def __init__(self, function: Any, source: str) -> None:
            super().__init__(function, source)
            self.pattern = f"*.{function.__qualname__}-*.nbc"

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


class _Entry(caching.IndexDataCacheFile):
    """One kernel's file, which begins with a digest of the rest, since damaged machine code would crash the process.

    It needs no index beside it. A file that fails the check counts as absent, and is compiled and written again.
    """

    def __init__(self, folder: str, name: str) -> None:
        super().__init__(folder, name, None)
        self.path = Path(folder, f"{name}.nbc")

    def save(self, key: Any, data: Any) -> None:
        content = self._dump((key, data))
        with self._open_for_write(self.path) as file:
            file.write(hashlib.sha256(content).digest() + content)
        caching._cache_log("[cache] data saved to %r", str(self.path))

    def load(self, key: Any) -> Any:
        stored = self.path.read_bytes()
        digest, content = stored[:32], stored[32:]
        if digest != hashlib.sha256(content).digest():
            return None
        saved_key, data = pickle.loads(content)
        caching._cache_log("[cache] data loaded from %r", str(self.path))
        return data if saved_key == key else None


class Cache(caching.FunctionCache):
    _impl_class = _Files

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _Entry(self.cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all of its compiler's tables, which a cached kernel does not need."""
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a read-only or full disk costs the next process time, and no more
            super().save_overload(signature, compiled)
