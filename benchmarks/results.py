"""What the benchmarks measure and how it is saved: one file of jobs for each benchmark module."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

FOLDER = Path(__file__).parent / "results"
OURS = "fastlr"
DEFAULTS = "scikit-learn defaults"
"""A contender that stops short of the optimum, and so is a rival only where it is named."""

NOT_RUN, FAILED = "not run", "**failed**"


@dataclass
class Target:
    """fastlr should be `ratio` times as fast as the fastest of `rivals`, or of all peers if none is named."""

    ratio: float
    rivals: list[str] = field(default_factory=list)


@dataclass
class Figure:
    """A measurement other than a time, with the most that it should be. A `listed` one is in the manual."""

    value: float
    unit: str = ""
    limit: float | None = None
    listed: bool = False


@dataclass
class Result:
    """One contender's time and figures. The note gives its tolerance, or the reason that it has no time.

    The time of one that was `stopped` is a lower bound. The `gap` is that of an answer which is short of the optimum.
    """

    seconds: float | None = None
    note: str = ""
    version: str = ""
    threads: int = 0
    stopped: bool = False
    gap: float | None = None
    figures: dict[str, Figure] = field(default_factory=dict)


@dataclass
class Job:
    """One piece of work, and each contender's result.

    A `headline` puts it in the chart under that label. One with a `cell`, its row and column, belongs to the grid.
    One that is not `listed` appears in the manual only if its ratio is among the worst.
    """

    name: str
    targets: list[Target] = field(default_factory=list)
    headline: str = ""
    results: dict[str, Result] = field(default_factory=dict)
    cell: list[str] = field(default_factory=list)
    listed: bool = True

    @property
    def peers(self) -> list[str]:
        return [name for name in self.results if name not in (OURS, DEFAULTS)]

    def fastest(self, rivals: list[str] | None = None) -> tuple[str, float] | None:
        """The name and time of the fastest of `rivals`, or of all peers."""
        times = {
            name: result.seconds
            for name, result in self.results.items()
            if result.seconds and name in (rivals or self.peers)
        }
        return min(times.items(), key=lambda pair: pair[1], default=None)

    def absent(self, rivals: list[str] | None = None) -> list[str]:
        """Those of `rivals`, or of all peers, that were not run or gave a wrong answer."""
        names = rivals or self.peers
        return [name for name in names if name not in self.results or self.results[name].note in (NOT_RUN, FAILED)]

    def ratio(self, rivals: list[str] | None = None) -> float | None:
        """How many times as fast as that rival fastlr is, if both have a time."""
        ours, theirs = self.fastest([OURS]), self.fastest(rivals)
        return theirs[1] / ours[1] if ours and theirs else None


@dataclass
class Section:
    """The jobs of one benchmark module, with its docstring and the machine that it ran on."""

    description: str
    machine: dict[str, str]
    jobs: dict[str, Job] = field(default_factory=dict)

    def save(self, module: str) -> None:
        FOLDER.mkdir(exist_ok=True)
        (FOLDER / f"{module}.json").write_text(json.dumps(asdict(self), indent=1))


def saved_sections() -> dict[str, Section]:
    """Every saved section, by the name of its module."""
    return {path.stem: _read(path) for path in sorted(FOLDER.glob("test_*.json"))}


def _read(path: Path) -> Section:
    section = json.loads(path.read_text())
    for job in section["jobs"].values():
        for result in job["results"].values():
            result["figures"] = {name: Figure(**figure) for name, figure in result["figures"].items()}
        job["results"] = {name: Result(**result) for name, result in job["results"].items()}
        job["targets"] = [Target(**target) for target in job["targets"]]
    return Section(**section | {"jobs": {name: Job(**job) for name, job in section["jobs"].items()}})
