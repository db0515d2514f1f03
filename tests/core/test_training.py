import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info, threadpool_limits

from sknce._training import (
    DivergenceError,
    EarlyStopping,
    Workers,
    checkpoint,
    run_epochs,
)
from sknce._training.blas import BlasLimit


class Scripted:
    """A task that reports the given losses, and whose model is its step count."""

    def __init__(self, losses, n_steps=1):
        self.losses, self.n_steps, self.rates, self.model = losses, n_steps, [], 0

    def batches(self):
        return range(self.n_steps)

    def step(self, batch, learning_rate):
        self.rates.append(learning_rate)
        self.model += 1
        return 2 * self.losses[self.model - 1], 2

    def snapshot(self):
        return self.model

    def restore(self, model):
        self.model = model

    def stopping(self, scores, **options):
        return EarlyStopping(
            lambda: scores[self.model],
            self.snapshot,
            self.restore,
            n_iter_no_change=2,
            tol=0.1,
            **options,
        )


def blas_threads():
    return {
        each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"
    }


def test_the_rate_falls_linearly_and_losses_are_epoch_means(capsys):
    task = Scripted([4, 2, 2, 1], n_steps=2)
    history = run_epochs(task, max_iter=2, learning_rate=2)
    assert_allclose(task.rates, [2, 1.5, 1, 0.5])
    assert history.loss_curve == [3, 1.5]
    assert capsys.readouterr() == ("", "")


def test_verbose_shows_progress_and_leaves_no_thread(capsys):
    before = threading.active_count()
    run_epochs(Scripted([4, 2]), max_iter=2, learning_rate=1, verbose=1)
    assert "epoch 2/2" in capsys.readouterr().err
    assert threading.active_count() == before


@pytest.mark.parametrize(
    ("include_start", "n_iter", "best"), [(False, 4, 3), (True, 2, 0)]
)
def test_early_stopping_restores_the_best(include_start, n_iter, best):
    task = Scripted([1] * 9)
    stopping = task.stopping([9, 1, 2, 2.05, 1, 8], include_start=include_start)
    history = run_epochs(task, max_iter=9, learning_rate=1, stopping=stopping)
    assert (history.n_iter, task.model) == (n_iter, best)


def test_an_unmet_stopping_rule_warns():
    task = Scripted([1] * 3)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        run_epochs(task, max_iter=3, learning_rate=1, stopping=task.stopping(range(4)))


@pytest.mark.parametrize("loss", [np.nan, np.inf, 1e6])
def test_divergence_names_the_learning_rate(loss):
    with pytest.raises(DivergenceError, match="learning_rate below 5"):
        run_epochs(Scripted([1, loss]), max_iter=2, learning_rate=5)


def test_watching_takes_the_rule_from_an_estimator():
    task = Scripted([1] * 9)
    patience = SimpleNamespace(n_iter_no_change=1, tol=0.5)
    scores = [0, 1, 2, 2.4, 9]
    stopping = EarlyStopping.watching(task, lambda: scores[task.model], patience)
    assert run_epochs(task, max_iter=9, learning_rate=1, stopping=stopping).n_iter == 3


def test_overlapping_workers_leave_blas_as_it_was():
    with threadpool_limits(2):
        before = blas_threads()
        first, second = Workers().__enter__(), Workers(2).__enter__()
        first.__exit__()
        assert blas_threads() <= {1}
        second.__exit__()
        assert blas_threads() == before


class MockBlas:
    """Starts at 8 threads, and has one limit for the process or one for each thread."""

    def __init__(self, is_per_thread):
        self.state = threading.local() if is_per_thread else SimpleNamespace()

    @property
    def num_threads(self):
        return getattr(self.state, "count", 8)

    def set_num_threads(self, count):
        self.state.count = count

    def info(self, debugging_info):
        is_local = isinstance(self.state, threading.local)
        return {"thread_limit_scope": "current_thread" if is_local else "process"}


@pytest.mark.parametrize("first_ends_first", [True, False])
def test_overlapping_calls_give_each_thread_its_limit_back(first_ends_first):
    shared, own = libraries = [MockBlas(False), MockBlas(True)]
    limit = BlasLimit(libraries)

    def after(thread, action):
        thread.submit(action).result()
        return thread.submit(lambda: (shared.num_threads, own.num_threads)).result()

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        before = {first: 8, second: 3}
        after(second, lambda: own.set_num_threads(3))
        for thread in (first, second, first):
            assert after(thread, limit.acquire) == (1, 1)
        assert after(first, limit.release) == (1, 1)
        early, late = (first, second) if first_ends_first else (second, first)
        assert after(early, limit.release) == (1, before[early])
        assert after(late, limit.release) == (8, before[late])


def test_any_thread_can_limit_and_restore_blas():
    with threadpool_limits(2), ThreadPoolExecutor(1) as other_thread:
        before = blas_threads()
        theirs = other_thread.submit(Workers().__enter__).result()
        assert other_thread.submit(blas_threads).result() <= {1}
        with Workers():
            other_thread.submit(theirs.__exit__).result()
            assert blas_threads() <= {1}
        assert blas_threads() == before


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_ctrl_c_reaches_slow_work_that_never_returns_to_python(n_jobs):
    heard = []

    def work(closing):
        signal.raise_signal(signal.SIGINT)
        for _ in range(2000):
            if closing[0]:
                return heard.append(True)
            time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt), Workers(n_jobs) as workers:
        workers.map(work, [workers.closing], is_slow=True)
    assert heard


def test_ctrl_c_while_a_thread_starts_leaves_no_work_running(monkeypatch):
    started, done, start = [], [], threading.Thread.start

    def interrupted_start(thread):
        start(thread)
        started.append(thread)
        time.sleep(0.05)
        raise KeyboardInterrupt

    def work(workers):
        monkeypatch.setattr(threading.Thread, "start", interrupted_start)
        workers.map(done.append, [1, 2])

    with pytest.raises(KeyboardInterrupt), Workers(2) as workers:
        work(workers)
    started[0].join()
    assert not done


def test_a_failure_cancels_the_other_workers():
    started, finished = threading.Event(), []

    def work(fails):
        if fails:
            started.wait()
            raise KeyError
        started.set()
        for _ in range(2000):
            checkpoint()
            time.sleep(0.01)
        finished.append(True)

    before = threading.active_count()
    with pytest.raises(KeyError), Workers(2) as workers:
        workers.map(work, [True, False])
    assert not finished
    assert threading.active_count() == before
