"""The effects of groups, fixed or random: for users to look up, for predictions, and for saving."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data.local.design import Design
from fastlr._inputs import factors
from fastlr._kernels import Floats
from fastlr._models.families import NEVER
from fastlr._results.table import frame


@dataclass(eq=False, repr=False)
class GroupEffects(Mapping[Any, float]):
    """The effect of each level of one factor, in log-odds. It reads like a dict: `fit.fixed_effects["firm"]["Acme"]`.

    Attributes
    ----------
    name : str
        The factor's.
    levels : list
        Its labels, in order. Those of an interaction are tuples.
    estimates : array
        The effect of each.
    """

    name: str
    levels: list[Any]
    estimates: Floats
    columns: list[Any]  # where a frame of new rows holds the labels; None for any that came without a name

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {level: k for k, level in enumerate(self.levels)}

    @cached_property
    def _spelled(self) -> dict[Any, int]:
        return {factors.spelling(level): k for k, level in enumerate(self.levels)}

    def _number(self, level: Any) -> int:
        """Its place, even if it has another type than the fit's labels had, or -2 if there is no such level."""
        found = self._numbers.get(level)
        return self._spelled.get(factors.spelling(level), -2) if found is None else found

    def __getitem__(self, level: Any) -> float:
        if (k := self._number(level)) < 0:
            raise KeyError(f"{self.name} has no level {level!r}.")
        return float(self.estimates[k])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.levels)

    def __len__(self) -> int:
        return len(self.levels)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.estimates, dtype)

    def __repr__(self) -> str:
        shown = ", ".join(f"{level!r}: {self[level]:.4g}" for level in self.levels[:5])
        return f"<GroupEffects of {self.name}, for {len(self):,} levels: {shown}{', ...' * (len(self) > 5)}>"

    def to_frame(self, backend: str = "pandas") -> Any:
        """A "pandas" frame, indexed by the levels, or a "polars" one. The estimates are in the column "effect"."""
        names = [self.name] if len(self.columns) == 1 else list(map(str, self.columns))
        labels = [self.levels] if len(names) == 1 else zip(*self.levels, strict=True)
        found = {name: np.fromiter(own, object) for name, own in zip(names, labels, strict=True)}
        return frame(found | {"effect" + "_" * ("effect" in names): self.estimates}, backend, names)


@dataclass
class Effects:
    """All of a fit's factors. It holds only plain values, so it can be saved."""

    kind: str  # "fixed", "random", or "corrected" for fixed effects with bias-corrected slopes
    factors: list[GroupEffects]
    notes: list[str] = field(default_factory=list)  # for the summary
    # Of fixed effects: two directions in which no fitted row moves, with a row for each slope and then each level.
    aliases: Floats | None = None
    sd: Floats | None = None  # of each random factor
    nodes: int = 0  # of their quadrature, of which Laplace's method has one
    limits: dict[float, Floats] = field(default_factory=dict)  # by level, the intervals for `sd` that were found

    def by_name(self) -> dict[str, GroupEffects]:
        """Copies, which users may change."""
        return {e.name: GroupEffects(e.name, list(e.levels), e.estimates.copy(), e.columns) for e in self.factors}

    def sd_by_name(self) -> dict[str, float]:
        return {each.name: float(sd) for each, sd in zip(self.factors, np.asarray(self.sd), strict=True)}

    def of_rows(self, X: Any, groups: Any, design: Design) -> tuple[Floats, NDArray[np.bool_]]:
        """What the effects add to the margins of new rows, and a mask of those that they leave unknown.

        A level that the fit did not see has no fixed effect, and a random one of zero.
        """
        found = factors.of_new_rows({each.name: each.columns for each in self.factors}, X, groups, design.n)
        sums, before = np.zeros(design.n), design.p
        moves = np.zeros((design.n, 2)) if self.aliases is None else design.X @ self.aliases[:before]
        for each, new in zip(self.factors, found, strict=True):
            numbers = np.array([*map(each._number, new.levels), -1])[new.codes]
            with np.errstate(invalid="ignore"):  # infinite effects may have opposite signs
                sums += np.append(each.estimates, [0 if self.kind == "random" else np.nan, np.nan])[numbers]
            if self.aliases is not None:
                moves += self.aliases[before + numbers.clip(0)]
            before += len(each)
        unknown = np.isnan(sums) | (np.isfinite(sums) & (np.abs(moves).max(axis=1) > 1))
        return np.where(unknown, 0, sums.clip(NEVER, -NEVER)), unknown

    def check(self, width: int) -> None:
        """Raise ValueError unless the parts agree, as those from a file may not."""
        shapes: list[Any] = [(np.shape(each.estimates), (len(each.levels),)) for each in self.factors]
        if self.kind == "random":
            shapes += [(np.shape(each), (len(self.factors), 2)) for each in self.limits.values()]
            shapes.append((np.shape(self.sd), (len(self.factors),)))  # type: ignore[arg-type]
        else:
            shapes.append((np.shape(self.aliases), (width + sum(map(len, self.factors)), 2)))  # type: ignore[arg-type]
        if self.kind not in ("fixed", "corrected", "random") or any(found != needed for found, needed in shapes):
            raise ValueError("the effects do not suit their levels")
