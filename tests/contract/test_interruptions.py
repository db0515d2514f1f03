"""Interrupts, failures, threads and forks leave the process and the model whole."""

import multiprocessing
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from sknce._training import Workers
from tests.contract.cases import every_case
from tests.core.test_training import blas_threads

pytestmark = pytest.mark.filterwarnings("ignore:The held-out score was still rising")


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with threadpool_limits(2):
        threads, blas = set(threading.enumerate()), blas_threads()
        yield
        for thread in set(threading.enumerate()) - threads:
            thread.join(10)  # The signal may have come while it was starting.
        assert set(threading.enumerate()) <= threads
        assert blas_threads() == blas
    assert not list(tmp_path.iterdir())


@every_case
@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("warm_start", [False, True])
def test_ctrl_c_leaves_the_earlier_fit(case, n_jobs, warm_start):
    fitted = case.fitted()
    expected, curve = case.output(fitted), list(fitted.loss_curve_)
    fitted.set_params(
        max_iter=10**6, n_jobs=n_jobs, warm_start=warm_start, random_state=1
    )
    if "early_stopping" in fitted.get_params():
        fitted.set_params(early_stopping=False)
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])

    def refit():
        timer.start()
        fitted.fit(case.X, case.y)

    try:
        with pytest.raises(KeyboardInterrupt):
            refit()
    finally:
        timer.cancel()
        timer.join()
    assert fitted.loss_curve_ == curve
    assert_array_equal(case.output(fitted), expected)


@every_case
@pytest.mark.parametrize("warm_start", [False, True])
def test_a_diverged_refit_leaves_the_earlier_fit(case, warm_start):
    fitted = case.fitted()
    expected = case.output(fitted)
    fitted.set_params(learning_rate=1e30, warm_start=warm_start)
    with pytest.raises(ValueError, match="learning_rate"):
        fitted.fit(case.X[100:], None if case.y is None else case.y[100:])
    assert_array_equal(case.output(fitted), expected)


@every_case
def test_fitting_and_scoring_in_several_threads(case):
    fitted = case.fitted()
    expected, score = case.output(fitted), fitted.score(case.X, case.y)
    fitted.set_params(n_jobs=2)
    with ThreadPoolExecutor(4) as pool:
        fits = [pool.submit(case.fit) for _ in range(2)]
        scores = [pool.submit(fitted.score, case.X, case.y) for _ in range(6)]
        for each in fits:
            assert_array_equal(case.output(each.result()), expected)
        assert [each.result() for each in scores] == pytest.approx([score] * 6, 1e-6)


@pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"
)
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@every_case
def test_fitting_after_a_fork_in_the_middle_of_other_work(case):
    def child():
        assert blas_threads() == blas
        case.fit(n_jobs=2)
        assert_array_equal(case.output(case.fit()), expected)
        assert blas_threads() == blas

    case.fit(n_jobs=2)
    expected, blas = case.output(case.fitted()), blas_threads()
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    with ThreadPoolExecutor(1) as other_thread:
        busy = other_thread.submit(Workers(2).__enter__).result()
        process.start()
        other_thread.submit(busy.__exit__).result()
    process.join(120)
    process.kill()
    assert process.exitcode == 0
