"""What only a fresh interpreter can show: imports, the disk cache, fork and Ctrl-C."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import textwrap
from functools import partial
from pathlib import Path
from types import FunctionType

import numpy as np
import pytest

import fastlr
from fastlr._machine.jit import USES_INTERNALS
from fastlr._machine.jit.common import renamed_for_cache

ROOT = Path(__file__).parents[2]
SIGMOID = "import fastlr, numpy; assert (fastlr.sigmoid(numpy.zeros(9)) == 0.5).all(); print(fastlr.__file__)"
SIGMOID_IN_PARTS = "import fastlr; fastlr.set_num_threads(1); assert (fastlr.sigmoid([0] * 90_000) == 0.5).all()"
UNTESTED_NUMBA = "import numba; numba.__version__ = '0.999.0'\n"  # so that only its public API is used
both_routes = pytest.mark.parametrize("prelude", ["", UNTESTED_NUMBA], ids=["internal", "public"])
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")


def run(code, cwd=ROOT, timeout=300, **variables):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, timeout=timeout
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def install(tmp_path):
    """A copy of the package with nothing compiled, which shadows the real one when run from its parent."""
    source = Path(fastlr.__file__).parent
    return shutil.copytree(source, tmp_path / "fastlr", ignore=shutil.ignore_patterns("__pycache__"))


def test_import_leaves_the_heavy_libraries_alone():
    modules = run("import sys, fastlr; fastlr.save, fastlr.load; print(*sys.modules)").split()
    assert not {"sklearn", "matplotlib", "pandas", "polars", "dask", "formulaic", "joblib"} & set(modules)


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


@both_routes
def test_compiled_code_is_cached_until_a_callee_changes(install, prelude):
    def cache_log():
        return run(prelude + SIGMOID, install.parent, NUMBA_DEBUG_CACHE="1", NUMBA_CACHE_DIR="")

    assert f"data saved to {str(install)!r}"[:-1] in cache_log()
    log = cache_log()
    assert "data loaded" in log
    assert "data saved" not in log
    for edited in ("_machine/lanes.py", "_kernels/small/newton.py"):
        with (install / edited).open("a") as source:
            source.write("# An edit, which Numba alone would miss.\n")
        assert "data loaded" not in cache_log()


@both_routes
def test_damaged_cache_entries_are_compiled_again(tmp_path, prelude):
    def cache_log():
        return run(prelude + SIGMOID, NUMBA_DEBUG_CACHE="1", NUMBA_CACHE_DIR=str(tmp_path))

    def zeroed(content):
        return content[: len(content) // 4] + bytes(len(content) // 2) + content[len(content) * 3 // 4 :]

    cache_log()
    for damage in (lambda content: b"", lambda content: content[:-9], zeroed):
        for file in tmp_path.rglob("*.nbc"):
            file.write_bytes(damage(file.read_bytes()))
        assert "data loaded" not in cache_log()
    assert "data saved" not in cache_log()


@pytest.mark.skipif(not USES_INTERNALS, reason="subroutines are otherwise compiled into their callers")
def test_a_cached_kernel_compiles_the_subroutine_that_the_cache_has_lost(tmp_path):
    run(SIGMOID_IN_PARTS, NUMBA_CACHE_DIR=str(tmp_path))
    (lost,) = tmp_path.rglob("board._post_*")
    lost.unlink()
    assert run(SIGMOID_IN_PARTS, NUMBA_DEBUG_CACHE="1", NUMBA_CACHE_DIR=str(tmp_path)).count("data saved") == 1
    assert lost.exists()


def test_subroutines_of_one_name_in_two_modules_get_different_symbols():
    first, second = (FunctionType(run.__code__, {"__name__": module}) for module in "ab")
    assert renamed_for_cache(first).__qualname__ != renamed_for_cache(second).__qualname__


@both_routes
def test_ctrl_c_while_llvm_makes_machine_code_is_raised_and_harms_nothing(tmp_path, prelude):
    code = """
        import gc, sys, fastlr, numpy

        def interrupt(frame, event, argument):
            if frame.f_code.co_name == "_object_compiled_hook" and "sigmoids" in frame.f_locals["ll_module"].name:
                raise KeyboardInterrupt

        sys.settrace(interrupt)
        try:
            fastlr.sigmoid(numpy.zeros(9))
        except KeyboardInterrupt:
            print(gc.isenabled(), fastlr.sigmoid(numpy.zeros(9))[0])
    """
    assert run(prelude + textwrap.dedent(code), NUMBA_CACHE_DIR=str(tmp_path)).split() == ["True", "0.5"]


@both_routes
def test_an_upgrade_under_a_running_process_leaves_the_cache_alone(install, prelude):
    """Its code may be part old and part new, so it belongs under neither version's key."""
    upgrade = "import fastlr; open('fastlr/_kernels/scalar.py', 'a').write('# The next version.\\n')\n"
    assert str(install) in run(prelude + upgrade + SIGMOID, install.parent, NUMBA_CACHE_DIR="")
    assert not list(install.rglob("*.nbc"))


@both_routes
def test_read_only_install(install, prelude):
    # Permissions do not stop root, but nobody can make a folder where a file stands.
    for package in install.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    nowhere = str(install / "__pycache__" / "home")
    homeless = f"from numba.misc import appdirs; appdirs.user_cache_dir = lambda *_, **__: {nowhere!r}\n"
    assert str(install) in run(prelude + homeless + SIGMOID, install.parent, NUMBA_CACHE_DIR="")
    assert not list(install.parent.rglob("*.nbc"))


@pytest.mark.skipif(not USES_INTERNALS, reason="Numba itself passes over a read-only folder")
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


@needs_fork
def test_children_forked_while_the_pool_is_busy_get_the_same_answers():
    code = """
        import multiprocessing, threading
        import fastlr
        from tests.oracles import definitions

        fastlr.set_num_threads(3)
        problem = definitions.problem(300_000, 8)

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


@needs_fork
@pytest.mark.parametrize("moment", ["numba.core.caching", "scipy.linalg", "fastlr._solvers.large"])
def test_a_child_forked_during_another_threads_first_fit_can_fit(moment):
    """That thread is held up as it loads a kernel or imports a module, and so holds a lock."""
    code = f"""
        import faulthandler, os, sys, threading, time
        import numpy as np
        import fastlr

        X = np.random.default_rng(0).normal(size=(300, 3))

        def fit():
            return fastlr.logistic_path(X, np.arange(300) % 3, Cs=[np.inf])

        def hold_up(frame, event, argument):
            if frame.f_globals.get("__name__") == {moment!r} and frame.f_code.co_name in ("<module>", "_load_overload"):
                sys.settrace(None)
                reached.set()
                time.sleep(0.3)

        reached = threading.Event()
        threading.settrace(hold_up)
        threading.Thread(target=fit).start()
        assert reached.wait(200)
        threading.settrace(None)
        if not (child := os.fork()):
            faulthandler.dump_traceback_later(200, exit=True)
            os._exit(not fit().converged.all())
        print(os.waitpid(child, 0)[1])
    """
    assert run(code).strip() == "0"


def test_ctrl_c_stops_a_descent_of_many_minutes():
    code = """
        import signal, threading
        import fastlr
        from tests.oracles import definitions

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for rows, steps in [(5000, 100_000_000), (500_000, 5_000_000)]:
            problem = definitions.problem(rows, 8)
            expected = fastlr.gradient_descent(*problem, 2, 0.1)[1]
            try:
                threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
                fastlr.gradient_descent(*problem, steps, 0.1)
            except KeyboardInterrupt:
                print((fastlr.gradient_descent(*problem, 2, 0.1)[1] == expected).all())
    """
    assert run(code).split() == ["True", "True"]


def test_ctrl_c_stops_a_scan_of_many_minutes():
    code = """
        import signal, threading
        import numpy as np
        import fastlr

        signal.signal(signal.SIGINT, signal.default_int_handler)
        g, y = np.random.default_rng(0).integers(2, size=(2, 50_000, 1))
        expected = fastlr.scan(g, y).coef
        try:
            threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
            fastlr.scan(np.broadcast_to(g, (50_000, 2_000_000)), y)
        except KeyboardInterrupt:
            print((fastlr.scan(g, y).coef == expected).all())
    """
    assert run(code).split() == ["True"]


def test_an_untested_numba_gives_the_same_fits_without_its_internals():
    code = textwrap.dedent("""
        import json, sys, numpy as np, fastlr
        from scipy import sparse

        random = np.random.default_rng(0)
        X = random.normal(size=(40_000, 3))
        y = (X[:, 0] > random.logistic(size=len(X))).astype(float)
        X.flags.writeable = y.flags.writeable = False
        few, labels, rows = X[:300], y[:300], np.arange(300)
        found = [
            fastlr.gradient(np.ones(3), X, y),  # in several parts
            fastlr.gradient(np.ones(3), sparse.csr_array(few), labels),
            fastlr.LogisticRegression().fit(few, labels).predict_proba(few),
            fastlr.LogisticRegression().fit(few, labels + rows % 2).coef_,
            fastlr.LogisticRegression(l1_ratio=1).fit(few, labels).coef_,
            fastlr.logit_by(few, labels, rows % 3).std_err,
        ]
        print(json.dumps(["fastlr._machine.jit.internal" in sys.modules, np.concatenate(found, axis=None).tolist()]))
    """)
    (_, expected), (used_internals, found) = json.loads(run(code)), json.loads(run(UNTESTED_NUMBA + code))
    assert not used_internals
    np.testing.assert_allclose(found, expected, rtol=1e-12)


FORMS = """
    import numpy as np, pandas as pd, polars as pl, fastlr
    from fastlr._machine.jit import route
    from scipy import sparse

    def forms_of(X):
        forms = [X, np.asfortranarray(X, "f4"), X.astype("i2"), X[::-1], pd.DataFrame(X), sparse.csc_matrix(X)]
        forms += [pd.DataFrame(X).astype({0: "i4", 1: "f4"}), wide := sparse.csr_array(X.astype("f4"))]
        wide.indices, wide.indptr = wide.indices.astype("i8"), wide.indptr.astype("i8")
        return forms

    def kernels():  # those compiled and those loaded, so that what other tests have cached hides nothing
        return route._compile.cache_info().currsize

    random = np.random.default_rng(1)
"""


def test_nothing_compiles_after_precompile():
    code = """
    fastlr.precompile()
    before = kernels()
    for rows in (300, 60_000):
        X = np.rint(2 * random.normal(size=(rows, 9))) + np.arange(9) ** 4
        y = (X[:, 0] > 3 * random.logistic(size=rows)).astype(int)
        for form in forms_of(X):
            fastlr.gradient_descent(np.zeros(9), form, y, 2, weights=y + 1)
            fastlr.hessian(np.zeros(9), form, y)
            for ratio, labels in ((0, y), (1, y), (0, y + np.arange(rows) % 2), (0.5, y + np.arange(rows) % 2)):
                fastlr.LogisticRegression(l1_ratio=ratio).fit(form, labels).predict_proba(form)
            fastlr.loss_and_gradient(np.zeros(9), form, y + 0.0), fastlr.sigmoid(X)
            fastlr.logistic_path(form, y, Cs=7).predict_proba(form)
            fit = fastlr.logit(form, y, cov="HC1")
            fit.marginal_effects(), fit.predict_interval(form), fastlr.scan(form, y, firth="fallback")
        fastlr.LogisticRegressionCV(3).fit(X, y), fastlr.logit(X, y, firth=True).bootstrap(3)
    print(kernels() - before)
    """
    assert run(FORMS + code, timeout=900).strip() == "0"


def test_no_prediction_compiles_after_precompiling_those_alone(tmp_path):
    X, labels = np.random.default_rng(0).normal(size=(90, 9)), np.arange(90)
    fits = fastlr.LogisticRegression().fit, fastlr.logit, partial(fastlr.logistic_path, Cs=4)
    for k, (fit, classes) in enumerate(itertools.product(fits, (2, 3))):
        fastlr.save(fit(X, labels % classes), tmp_path / f"{k}.json")
    code = f"""
    fastlr.precompile("predict", verbose=False)
    before = kernels()
    for k in range(6):
        model = fastlr.load({str(tmp_path)!r} + f"/{{k}}.json")
        for rows in (1, 30_000):
            X = np.rint(2 * random.normal(size=(rows, 9)))
            mixed = pl.DataFrame(X).cast({{"column_0": pl.Int32}})
            for form in [*forms_of(X), sparse.csc_array(X.astype("f4")), mixed]:
                (model.predict if isinstance(model, fastlr.LogitResult) else model.predict_proba)(form)
    print(before < 60, kernels() - before)
    """
    assert run(FORMS + code).split() == ["True", "0"]


def test_precompile_names_its_kinds():
    with pytest.raises(ValueError, match=r"kind must be one of 'predict', .*not 'all'"):
        fastlr.precompile("predict", "all")


def test_helpers_fill_the_cache_from_a_script_with_no_main_guard_and_end_with_the_call(tmp_path):
    (script := tmp_path / "build.py").write_text(
        textwrap.dedent("""
            import multiprocessing, os, pathlib, subprocess, time
            from fastlr import compilation

            print("started")
            multiprocessing.current_process().daemon = True  # as in a worker of Celery's
            helpers, start = [], subprocess.Popen
            subprocess.Popen = lambda *given, **named: helpers.append(start(*given, **named)) or helpers[-1]
            with compilation._helpers(("predict",)):
                while not any(pathlib.Path(os.environ["NUMBA_CACHE_DIR"]).rglob("*.nbc")) and helpers[0].poll() is None:
                    time.sleep(0.1)
            print([helper.returncode is not None for helper in helpers])
        """)
    )
    output = run(f"import runpy; runpy.run_path({str(script)!r})", NUMBA_CACHE_DIR=str(tmp_path), NUMBA_NUM_THREADS="2")
    assert output.split() == ["started", "[True]"]
    assert any(tmp_path.rglob("*.nbc"))


def test_precompile_does_without_helpers_that_cannot_start(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    fastlr.precompile("predict")
    assert "100%" in capsys.readouterr().err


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
        import sys, numpy as np, pandas as pd, fastlr
        from scipy import sparse

        fastlr.set_num_threads(2)
        X = np.random.default_rng(0).normal(size=(200_000, 12))
        y = X[:, 0] > np.sin(np.arange(len(X)))
        for form in (X, sparse.csr_array(X), pd.DataFrame(X).astype({0: "f4"})):
            for model in (fastlr.LogisticRegression(n_jobs=1), fastlr.LogisticRegressionCV(2, cv=2, n_jobs=1)):
                model.fit(form, y).predict(form)
        print(len(sys._current_frames()))
    """
    assert run(code).strip() == "1"


def test_blas_is_limited_for_each_caller_and_restored_whichever_leaves_last():
    """OpenBLAS as NumPy's wheels have it shares one limit. With MKL or OpenMP, each thread has its own."""
    code = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        import scipy.linalg, threadpoolctl
        from fastlr._machine.threads import parallel_map, serial_blas, set_num_threads

        def counts():
            return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}

        def on_both_threads(_):
            both_at_work.wait()
            return counts()

        before, blocks, callers = counts(), [serial_blas() for _ in "ab"], [ThreadPoolExecutor(1) for _ in "ab"]
        for block, caller in zip(blocks, callers):
            caller.submit(block.__enter__).result()
        for block, caller in zip(blocks, callers):
            assert caller.submit(counts).result() <= {1}
            caller.submit(block.__exit__, None, None, None).result()
        assert [counts(), *(caller.submit(counts).result() for caller in callers)] == [before] * 3

        set_num_threads(2)
        both_at_work = threading.Barrier(2, timeout=60)
        with serial_blas():
            assert all(found <= {1} for found in parallel_map(on_both_threads, range(2)))
        assert parallel_map(on_both_threads, range(2)) == [before] * 2
    """
    run(code, OPENBLAS_NUM_THREADS="2", MKL_NUM_THREADS="2", OMP_NUM_THREADS="2")


def test_blas_limits_that_belong_to_a_thread_reach_the_helpers():
    """A stand-in for MKL, so that any installation tests its kind of limit."""
    code = """
        import threading
        from fastlr._machine import blas, threads

        class Library(threading.local):
            num_threads = 4

            def set_num_threads(self, count):
                self.num_threads = count

        def count(_):
            both_at_work.wait()
            return library.num_threads

        blas._libraries()[1].append(library := Library())
        threads.set_num_threads(2)
        both_at_work = threading.Barrier(2, timeout=60)
        with threads.serial_blas():
            print(*threads.parallel_map(count, range(2)))
        print(*threads.parallel_map(count, range(2)))
    """
    assert run(code).split() == ["1", "1", "4", "4"]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, 6),
        ({"OMP_NUM_THREADS": "3"}, 3),
        ({"OMP_NUM_THREADS": "4,2"}, 4),
        ({"OMP_NUM_THREADS": "64"}, 6),
        ({"OMP_NUM_THREADS": "0"}, 6),
        ({"OMP_NUM_THREADS": "many"}, 6),
        ({"OMP_NUM_THREADS": "3", "NUMBA_NUM_THREADS": "9"}, 9),
    ],
)
def test_default_thread_count(monkeypatch, variables, expected):
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    code = """
        import fastlr, joblib
        joblib.cpu_count = lambda: 6  # as under a container's quota
        print(fastlr.get_num_threads())
    """
    assert int(run(code, **variables)) == expected


def test_disabling_the_compiler_is_refused_plainly():
    code = """
        import fastlr, numpy
        try:
            fastlr.sigmoid(numpy.zeros(9))
        except RuntimeError as error:
            print(error)
    """
    assert "does not support NUMBA_DISABLE_JIT" in run(code, NUMBA_DISABLE_JIT="1")


@pytest.mark.parametrize("patch_before", range(3))
def test_gevent_may_patch_at_any_time(patch_before):
    pytest.importorskip("gevent")
    steps = [
        "import fastlr; from tests.oracles import definitions; fastlr.set_num_threads(2)",
        "problem = definitions.problem(400_000, 20)",
        "first = fastlr.hessian(*problem)",
        "fastlr.set_num_threads(4); jobs = [gevent.spawn(fastlr.hessian, *problem) for _ in range(3)]",
        "print(all((job.get() == first).all() for job in jobs))",
    ]
    steps.insert(patch_before, "import gevent.monkey; gevent.monkey.patch_all()")
    assert run("\n".join(steps)).strip() == "True"
