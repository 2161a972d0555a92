"""Generated frames with groups or ordered levels. Each has a label `y`, and correlated numbers `x0`, `x1` and so on."""

import numpy as np
import pandas as pd

from benchmarks.problems import Array


def _numbers(rng: np.random.Generator, n: int, p: int) -> tuple[pd.DataFrame, Array]:
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(p)]), X @ rng.normal(size=p) / np.sqrt(p)


def panel(n: int, p: int = 5, mobility: float = 1.0, seed: int = 0) -> pd.DataFrame:
    """Workers seen for ten years, in firms of about 200 rows, in shuffled order.

    With `mobility=1` each row's firm is random. Below that, it is a worker's chance each year of moving to a
    neighbouring firm.
    """
    rng = np.random.default_rng(seed)
    frame, margin = _numbers(rng, n, p)
    workers, firms = n // 10, n // 200
    moves = (rng.random((workers, 10)) < mobility) * rng.choice([-1, 1], (workers, 10))
    local = (rng.integers(firms, size=(workers, 1)) + moves.cumsum(axis=1)) % firms
    frame["worker"], frame["year"] = np.repeat(np.arange(workers), 10), np.tile(np.arange(10), workers)
    frame["firm"] = rng.integers(firms, size=n) if mobility == 1 else local.ravel()
    for name in ("worker", "year", "firm"):
        effect = rng.normal(size=frame[name].max() + 1)[frame[name]]
        margin, frame["x0"] = margin + 0.5 * effect, frame["x0"] + 0.3 * effect
    frame["y"] = (margin > rng.logistic(size=n)).astype(int)
    return frame.sample(frac=1, random_state=seed, ignore_index=True)


def matched(sets: int, size: int = 5, p: int = 10, seed: int = 0) -> pd.DataFrame:
    """One case in each `set`."""
    rng = np.random.default_rng(seed)
    frame, margin = _numbers(rng, sets * size, p)
    chosen = (margin.reshape(sets, size) + rng.gumbel(size=(sets, size))).argmax(axis=1)
    cases = np.arange(size) == chosen[:, None]
    return frame.assign(set=np.repeat(np.arange(sets), size), y=cases.ravel().astype(int))


def ratings(n: int, p: int = 20, levels: int = 5, seed: int = 0) -> pd.DataFrame:
    """Levels of equal size, numbered from 1."""
    rng = np.random.default_rng(seed)
    frame, margin = _numbers(rng, n, p)
    latent = margin + rng.logistic(size=n)
    return frame.assign(y=np.searchsorted(np.quantile(latent, np.arange(1, levels) / levels), latent) + 1)
