"""Kernels and descent

Each public function beside the fastest of vectorised NumPy, SciPy and the textbook `np.matrix` version (naive).
"""

import functools
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import fastlr
from benchmarks import naive, vectorised
from benchmarks.harness import best_time
from benchmarks.problems import gaussian
from benchmarks.results import OURS, Job, Target

NAIVE, NUMPY, SCIPY = "naive", "NumPy", "SciPy"
SMALL, NARROW = (100, 3, "C"), (300_000, 5, "C")
LARGE, LARGE_FORTRAN = (1_000_000, 50, "C"), (1_000_000, 50, "F")
SHAPES = [SMALL, (10_000, 20, "C"), NARROW, LARGE, LARGE_FORTRAN]

ELEMENTWISE = {
    "sigmoid": {NUMPY: naive.sigmoid, SCIPY: special.expit},
    "log_sigmoid": {NUMPY: vectorised.log_sigmoid, SCIPY: special.log_expit},
}
NAIVE_KERNELS = {
    "log_loss": naive.cost,
    "gradient": naive.gradient,
    "loss_and_gradient": lambda *args: (naive.cost(*args), naive.gradient(*args)),
    "gradient_descent": naive.descent,
}
TARGETS = {
    ("log_loss", SMALL): [Target(10, [NAIVE])],
    ("loss_and_gradient", NARROW): [Target(8, [NUMPY])],
    ("loss_and_gradient", LARGE): [Target(3, [NUMPY])],
    ("loss_and_gradient", LARGE_FORTRAN): [Target(3, [NUMPY])],
}


def describe(shape):
    return f"{shape[0]:,} × {shape[1]}" + (", Fortran order" if shape[2] == "F" else "")


@functools.lru_cache(maxsize=1)
def arguments(shape):
    rows, columns, order = shape
    problem = gaussian(rows, columns)
    theta = np.random.default_rng(1).standard_normal(columns) / np.sqrt(columns)
    return theta, np.asarray(problem.X, order=order), problem.y.astype(float)


def run(entry, kernel, theta, X, y, *options):
    """Time the contender's version of a kernel, and check it against another's."""
    expected = getattr(fastlr if entry.contender == NUMPY else vectorised, kernel)(theta, X, y, *options)
    if entry.contender == NAIVE:
        answer = entry.time(NAIVE_KERNELS[kernel], np.asmatrix(theta), np.asmatrix(X), np.asmatrix(y).T, *options)
    else:
        answer = entry.time(getattr(fastlr if entry.contender == OURS else vectorised, kernel), theta, X, y, *options)
    assert_allclose(flatten(answer), flatten(expected), rtol=1e-9, atol=1e-13)


def flatten(answer):
    return np.hstack(answer) if isinstance(answer, tuple) else np.ravel(answer)


@pytest.mark.parametrize("contender", [OURS, NUMPY, SCIPY])
@pytest.mark.parametrize("size", [100, 1_000, 100_000, 1_000_000])
@pytest.mark.parametrize("function", ["sigmoid", "log_sigmoid"])
def test_elementwise(enter, function, size, contender):
    targets = [Target(1, [NUMPY])] if function == "sigmoid" else []
    if (function, size) == ("sigmoid", 100_000):
        targets.append(Target(5, [SCIPY]))
    entry = enter(Job(f"`{function}`, {size:,} values", targets, listed=size == 100_000), contender)
    z = np.random.default_rng(0).normal(scale=4, size=size)
    answer = entry.time(getattr(fastlr, function) if contender == OURS else ELEMENTWISE[function][contender], z)
    logs = -np.logaddexp(0, -z)
    assert_allclose(answer, np.exp(logs) if function == "sigmoid" else logs, rtol=1e-13)


@pytest.mark.parametrize(
    ("shape", "kernel", "contender"),
    [
        pytest.param(shape, kernel, contender, id=f"{shape[0]}x{shape[1]}{shape[2]}-{kernel}-{contender}")
        for shape in SHAPES
        for kernel in ["log_loss", "gradient", "loss_and_gradient", "hessian", "gradient_descent"]
        for contender in [OURS, NUMPY, NAIVE]
        if contender != NAIVE or kernel in NAIVE_KERNELS
    ],
)
def test_kernel(enter, shape, kernel, contender):
    theta, X, y = arguments(shape)
    name, options = f"`{kernel}`, {describe(shape)}", ()
    if kernel == "gradient_descent":
        steps = int(np.clip(2e7 // X.size, 2, 1000))
        name, options = f"{name}, {steps:,} steps", (steps, 0.5)
    large = shape in (LARGE, LARGE_FORTRAN)
    targets = TARGETS.get((kernel, shape), [Target(2, [NUMPY])] if large else [])
    entry = enter(Job(name, targets, listed=kernel == "loss_and_gradient" or shape == LARGE), contender)
    run(entry, kernel, theta, X, y, *options)
    if large and contender == OURS and kernel in ("log_loss", "gradient", "loss_and_gradient"):
        entry.figure("time", entry.result.seconds / best_time(lambda: X @ theta), "reads of X", limit=1.25)


@pytest.mark.parametrize("contender", [OURS, NUMPY, NAIVE])
def test_tutorial_descent(enter, contender):
    entry = enter(Job("`gradient_descent`, exam admission, 15,000 steps", [Target(300, [NAIVE])]), contender)
    if "FASTLR_TEST_DATA" not in os.environ:
        pytest.skip("the exam scores need FASTLR_TEST_DATA")
    table = np.loadtxt(Path(os.environ["FASTLR_TEST_DATA"], "tutorial", "ex2data1.txt"), delimiter=",")
    scores, y = table[:, :2], table[:, 2].copy()
    X = np.c_[np.ones(len(y)), (scores - scores.mean(axis=0)) / scores.std(axis=0, ddof=1)]
    run(entry, "gradient_descent", np.zeros(3), X, y, 15_000, 0.08)
