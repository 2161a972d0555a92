"""What only a fresh interpreter can show: imports, the disk cache, fork and Ctrl-C."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import fastlr

ROOT = Path(__file__).parents[1]
SIGMOID = "import fastlr, numpy; assert (fastlr.sigmoid(numpy.zeros(9)) == 0.5).all(); print(fastlr.__file__)"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or POSIX cache folders")


def run(code, cwd=ROOT, **variables):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def install(tmp_path):
    """A copy of the package with nothing compiled, which shadows the real one when run from its parent."""
    source = Path(fastlr.__file__).parent
    return shutil.copytree(source, tmp_path / "fastlr", ignore=shutil.ignore_patterns("__pycache__"))


def test_import_leaves_the_heavy_libraries_alone():
    modules = run("import sys, fastlr; fastlr.save, fastlr.load; print(*sys.modules)").split()
    assert not {"sklearn", "matplotlib", "pandas", "polars", "dask", "formulaic"} & set(modules)


def test_plot_without_matplotlib_says_what_to_install():
    code = """
        import sys, fastlr
        sys.modules["matplotlib"] = None
        from fastlr import *
        try:
            fastlr.plot
        except ImportError as error:
            print(error)
    """
    assert "pip install matplotlib" in run(code)


def test_compiled_code_is_cached_until_a_callee_changes(install):
    def cache_log():
        return run(SIGMOID, install.parent, NUMBA_DEBUG_CACHE="1", NUMBA_CACHE_DIR="")

    assert f"data saved to '{install}" in cache_log()
    log = cache_log()
    assert "data loaded" in log
    assert "data saved" not in log
    for edited in ("_machine/lanes.py", "_kernels/small/newton.py"):
        with (install / edited).open("a") as source:
            source.write("# An edit, which Numba alone would miss.\n")
        assert "data loaded" not in cache_log()


@posix_only
def test_read_only_install(install):
    # Permissions do not stop root, but nobody can make a folder where a file stands.
    for package in install.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    nowhere = str(install / "__pycache__" / "home")
    assert str(install) in run(SIGMOID, install.parent, HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR="")
    assert not list(install.parent.rglob("*.nbc"))


@posix_only
def test_a_cache_that_has_become_read_only_is_still_read(install):
    run(SIGMOID, install.parent, NUMBA_CACHE_DIR="")
    # Permissions do not stop root, so refuse the file with which Numba tests a folder.
    code = """
        import tempfile, fastlr, numpy
        from numba.core import event

        def refuse(*args, **options):
            raise PermissionError

        tempfile.TemporaryFile = refuse
        for dtype in "df":  # only the first is in the cache
            with event.install_recorder("numba:compile") as compiled:
                print(fastlr.sigmoid(numpy.zeros(9, dtype))[0], bool(compiled.buffer))
    """
    assert run(code, install.parent, NUMBA_CACHE_DIR="").split() == ["0.5", "False", "0.5", "True"]


@posix_only
def test_children_forked_while_the_pool_is_busy_get_the_same_answers():
    code = """
        import multiprocessing, threading
        import fastlr
        from tests import oracle

        fastlr.set_num_threads(3)
        problem = oracle.problem(300_000, 8)

        def answer(_=None):
            return fastlr.log_loss(*problem), fastlr.hessian(*problem).tolist()

        def keep_busy():
            while not done.is_set():
                answer()

        expected, done = answer(), threading.Event()
        threading.Thread(target=keep_busy).start()
        try:
            with multiprocessing.get_context("fork").Pool(3) as pool:
                print(pool.map_async(answer, range(6)).get(timeout=60).count(expected))
        finally:
            done.set()
    """
    assert run(code).strip() == "6"


@posix_only
def test_ctrl_c_stops_a_descent_of_many_minutes():
    code = """
        import os, signal, threading
        import fastlr
        from tests import oracle

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for rows, steps in [(5000, 100_000_000), (500_000, 5_000_000)]:
            problem = oracle.problem(rows, 8)
            expected = fastlr.gradient_descent(*problem, 2, 0.1)[1]
            try:
                threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
                fastlr.gradient_descent(*problem, steps, 0.1)
            except KeyboardInterrupt:
                print((fastlr.gradient_descent(*problem, 2, 0.1)[1] == expected).all())
    """
    assert run(code).split() == ["True", "True"]


@posix_only
def test_ctrl_c_stops_a_scan_of_many_minutes():
    code = """
        import os, signal, threading
        import numpy as np
        import fastlr

        signal.signal(signal.SIGINT, signal.default_int_handler)
        g, y = np.random.default_rng(0).integers(2, size=(2, 50_000, 1))
        expected = fastlr.scan(g, y).coef
        try:
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
            fastlr.scan(np.broadcast_to(g, (50_000, 2_000_000)), y)
        except KeyboardInterrupt:
            print((fastlr.scan(g, y).coef == expected).all())
    """
    assert run(code).split() == ["True"]


def test_nothing_compiles_after_precompile():
    run("import fastlr; fastlr.precompile()")
    code = """
        import numpy as np, pandas as pd, fastlr
        from numba.core import event
        from scipy import sparse

        random = np.random.default_rng(1)
        with event.install_recorder("numba:compile") as compiled:
            for rows in (300, 60_000):
                X = np.rint(2 * random.normal(size=(rows, 9))) + np.arange(9) ** 4
                y = (X[:, 0] > 3 * random.logistic(size=rows)).astype(int)
                forms = [X, np.asfortranarray(X, "f4"), X.astype("i2"), X[::-1], pd.DataFrame(X), sparse.csc_matrix(X)]
                forms.append(pd.DataFrame(X).astype({0: "i4", 1: "f4"}))
                for form in forms:
                    fastlr.gradient_descent(np.zeros(9), form, y, 2, weights=y + 1)
                    fastlr.hessian(np.zeros(9), form, y)
                    for ratio, labels in ((0, y), (1, y), (0, y + np.arange(rows) % 2), (0.5, y + np.arange(rows) % 2)):
                        fastlr.LogisticRegression(l1_ratio=ratio).fit(form, labels).predict_proba(form)
                    fastlr.loss_and_gradient(np.zeros(9), form, y + 0.0), fastlr.sigmoid(X)
                    fastlr.logistic_path(form, y, Cs=7).predict_proba(form)
                    fit = fastlr.logit(form, y, cov="HC1")
                    fit.marginal_effects(), fit.predict_interval(form), fastlr.scan(form, y, firth="fallback")
                fastlr.LogisticRegressionCV(3).fit(X, y), fastlr.logit(X, y, firth=True).bootstrap(3)
        print(len(compiled.buffer))
    """
    assert run(code).strip() == "0"


def test_processes_can_start_together_on_an_empty_cache(install):
    code = """
        import sys, fastlr, numpy
        for dtype in sys.argv[1:]:
            assert abs(fastlr.sigmoid(numpy.arange(99, dtype=dtype))[1] - 0.7310586) < 1e-6
    """
    for _ in range(2):  # the second round reads what the first wrote
        commands = [[sys.executable, "-c", textwrap.dedent(code), *order] for order in ("df", "fd", "df", "fd")]
        processes = [subprocess.Popen(command, cwd=install.parent) for command in commands]
        assert [process.wait(300) for process in processes] == [0] * 4


def test_one_job_starts_no_thread():
    code = """
        import threading, numpy as np, pandas as pd, fastlr
        from scipy import sparse

        fastlr.set_num_threads(2)
        X = np.random.default_rng(0).normal(size=(200_000, 12))
        y = X[:, 0] > np.sin(np.arange(len(X)))
        for form in (X, sparse.csr_array(X), pd.DataFrame(X).astype({0: "f4"})):
            for model in (fastlr.LogisticRegression(n_jobs=1), fastlr.LogisticRegressionCV(2, cv=2, n_jobs=1)):
                model.fit(form, y).predict(form)
        print(threading.active_count())
    """
    assert run(code).strip() == "1"


def test_blas_gets_its_threads_back_from_whichever_caller_leaves_last():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import scipy.linalg, threadpoolctl
        from fastlr._machine.threads import serial_blas

        def counts():
            return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}

        before, blocks, callers = counts(), [serial_blas() for _ in "ab"], [ThreadPoolExecutor(1) for _ in "ab"]
        for block, caller in zip(blocks, callers):
            caller.submit(block.__enter__).result()
        for block, caller in zip(blocks, callers):
            print(counts() == {1})
            caller.submit(block.__exit__, None, None, None).result()
        print(counts() == before)
    """
    assert run(code, OPENBLAS_NUM_THREADS="2").split() == ["True"] * 3
