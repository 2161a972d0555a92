import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastlr
from fastlr._machine.threads import Cancelled, parallel_map
from tests.oracles import definitions


@pytest.fixture(autouse=True)
def restore_thread_count():
    count = fastlr.get_num_threads()
    yield
    fastlr.set_num_threads(count)


def every_result(theta, X, y):
    results = [
        fastlr.sigmoid(X),
        fastlr.log_loss(theta, X, y, weights=y + 0.1),
        *fastlr.loss_and_gradient(theta, X, y),
        fastlr.hessian(theta, X, y),
        *fastlr.gradient_descent(theta, X, y, 3),
    ]
    return [np.asarray(result).tobytes() for result in results]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(5003, 9), (300_001, 5), (700_001, 9), (40_003, 51), (2001, 400)])
def test_every_bit_is_the_same_on_any_number_of_threads(shape, order):
    problem = definitions.problem(*shape, order=order)
    results = []
    for count in (1, 2, 7):
        fastlr.set_num_threads(count)
        assert fastlr.get_num_threads() == count
        results.append(every_result(*problem))
    assert all(result == results[0] for result in results)


def test_concurrent_callers_get_their_own_answers():
    fastlr.set_num_threads(3)
    problems = [definitions.problem(n, 7, seed=seed) for n in (100, 150_000) for seed in range(3)]
    expected = [every_result(*problem) for problem in problems]
    with ThreadPoolExecutor(6) as callers:
        results = callers.map(lambda problem: every_result(*problem), problems * 3)
        assert all(result == alone for result, alone in zip(results, expected * 3, strict=True))


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", None, True])
def test_bad_thread_count_is_refused(count):
    before = fastlr.get_num_threads()
    with pytest.raises((ValueError, TypeError), match="thread"):
        fastlr.set_num_threads(count)
    assert fastlr.get_num_threads() == before


def test_no_part_is_lost_or_repeated_over_many_short_calls():
    """With more threads than cores, helpers are stopped at every point of taking a part."""
    problems = [definitions.problem(n, 3, seed=n) for n in (4_500, 9_000, 40_000)]
    fastlr.set_num_threads(1)
    expected = [fastlr.gradient(*problem).tobytes() for problem in problems]
    fastlr.set_num_threads(9)
    for _ in range(3000):
        assert [fastlr.gradient(*problem).tobytes() for problem in problems] == expected


def test_maps_nest_and_pass_on_an_error_from_any_thread():
    fastlr.set_num_threads(3)
    assert (
        parallel_map(lambda i: parallel_map(lambda j: i * j, range(9)), range(9))
        == np.outer(range(9), range(9)).tolist()
    )
    both_at_work = threading.Barrier(2, timeout=60)

    def fail_on_a_helper(_):
        both_at_work.wait()
        if threading.current_thread() is not threading.main_thread():
            raise KeyError("from a helper")

    with pytest.raises(KeyError, match="from a helper"):
        parallel_map(fail_on_a_helper, range(2))


def pass_until_cancelled(problem, stopped):
    try:
        for _ in range(100_000):
            fastlr.gradient(*problem)
    except Cancelled:
        stopped.set()
        raise


@pytest.mark.parametrize(("error", "on_helper"), [(KeyboardInterrupt, False), (KeyError, False), (KeyError, True)])
@pytest.mark.parametrize("rows", [40_000, 700_000])
def test_an_error_stops_the_other_threads_at_their_next_pass(error, on_helper, rows):
    fastlr.set_num_threads(2)
    problem, stopped, both_at_work = definitions.problem(rows, 9), threading.Event(), threading.Barrier(2, timeout=60)
    expected = fastlr.gradient(*problem)

    def work(_):
        both_at_work.wait()
        if on_helper == (threading.current_thread() is not threading.main_thread()):
            raise error
        pass_until_cancelled(problem, stopped)

    with pytest.raises(error):
        parallel_map(work, range(2))
    assert stopped.wait(60)
    assert (fastlr.gradient(*problem) == expected).all()


def test_ctrl_c_ends_the_wait_for_a_helper_and_stops_it():
    fastlr.set_num_threads(2)
    problem, both_at_work = definitions.problem(40_000, 9), threading.Barrier(2, timeout=60)
    answered, stopped = threading.Event(), threading.Event()

    def work(_):
        both_at_work.wait()
        if threading.current_thread() is not threading.main_thread():
            answered.wait(0.2)  # the caller has nothing left to do but wait
            signal.raise_signal(signal.SIGINT)  # on this thread, so as on Windows it ends no wait by itself
            if answered.wait(60):  # as if in one long step
                pass_until_cancelled(problem, stopped)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        parallel_map(work, range(2))
    signal.signal(signal.SIGINT, before)
    answered.set()
    assert stopped.wait(60)
