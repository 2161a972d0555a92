"""The `enter` fixture, the command-line options, and the saving of results."""

import importlib.metadata
import os
import platform
import warnings
from collections.abc import Callable, Generator, Iterator
from functools import cache
from typing import Any

import numpy as np
import pytest
from pytest_benchmark.fixture import BenchmarkFixture
from pytest_benchmark.plugin import get_cpu_info

from benchmarks.harness import Entry
from benchmarks.results import FAILED, NOT_RUN, OURS, Job, Result, Section, saved_sections

ENTRY = pytest.StashKey[Entry]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--slow-peers", action="store_true", help="also time the peers that are far from the fastest")
    parser.addoption("--long", action="store_true", help="also run the benchmark modules that take minutes each")
    parser.addoption(
        "--peer-limit", type=float, default=60, help="the seconds after which a heavy job's peer is stopped"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "slow_peer: a benchmark that runs only with --slow-peers")
    config.addinivalue_line("markers", "long: a benchmark that runs only with --long")
    # A time from another process, or a plain figure, does not pass through pytest-benchmark's timer.
    config.addinivalue_line("filterwarnings", "ignore:Benchmark fixture was not used")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for option, marker in (("--slow-peers", "slow_peer"), ("--long", "long")):
        if not config.getoption(option, default=False):
            items[:] = [item for item in items if not item.get_closest_marker(marker)]


@cache
def machine() -> dict[str, str]:
    cpu = get_cpu_info()
    vectors = next((name for name in ("avx512f", "avx2", "asimd") if name in cpu.get("flags", [])), "no known vectors")
    return {
        "processor": f"{cpu.get('brand_raw', platform.machine())} ({vectors}), {os.cpu_count()} threads",
        "memory": f"{os.sysconf('SC_PAGE_SIZE') * os.sysconf('SC_PHYS_PAGES') / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "libraries": ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("numba", "numpy", "scipy")),
    }


@pytest.fixture(scope="session", autouse=True)
def _settle_allocator() -> None:
    """Until it has freed one large block, glibc returns temporaries to the system and faults them in again.

    That can triple NumPy's times, and would make them depend on which benchmarks ran earlier.
    """
    np.empty(31 * 2**20, np.uint8)


@pytest.fixture(scope="module")
def section(request: pytest.FixtureRequest) -> Iterator[Section]:
    """The module's results. A run of the whole module replaces the saved ones; a run of part of it amends them."""
    module, config = request.path.stem, request.config
    partial = config.getoption("keyword") or config.getoption("lf", False) or any("::" in arg for arg in config.args)
    earlier = saved_sections().get(module) if partial else None
    section = Section(request.module.__doc__, machine(), earlier.jobs if earlier else {})
    yield section
    if section.jobs and config.getoption("benchmark_only"):
        section.save(module)


@pytest.fixture
def enter(
    request: pytest.FixtureRequest, benchmark: BenchmarkFixture, section: Section
) -> Iterator[Callable[[Job, str], Entry]]:
    """`enter(job, contender)` gives the entry that times this test's contender and holds its figures."""

    def enter(job: Job, contender: str) -> Entry:
        job.results = section.jobs.get(job.name, job).results
        section.jobs[job.name] = job
        job.results.pop(contender, None)
        benchmark.group = job.name
        if contender != OURS:
            warnings.simplefilter("ignore")  # Peers warn at loose tolerances; their answers are checked instead.
        request.node.stash[ENTRY] = Entry(benchmark, job, contender)
        return request.node.stash[ENTRY]

    with warnings.catch_warnings():
        yield enter


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
    """Keep a time only if the test went on to find the answer right."""
    report = yield
    if call.when == "call" and (entry := item.stash.get(ENTRY, None)):
        if report.skipped:
            entry.result.note = entry.result.note or NOT_RUN
        entry.job.results[entry.contender] = Result(note=FAILED) if report.failed else entry.result
    return report
