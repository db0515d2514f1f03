"""An epoch of skip-gram or CBOW, as a task for the epoch loop."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sknce._embedding.model import Model
from sknce._embedding.spans import SPAN_WORK, SpanPlan
from sknce._embedding.step_sizes import plan_merging, stable_sizes, token_rates
from sknce._kernels.documents import Sieve
from sknce._kernels.window import ComposedRows, Rows, WindowKernel
from sknce._training import Streams, Workers, blocks, checkpoint
from sknce.noise.discrete import AliasTable

_SPANS_PER_STEP = 8  # For each thread. Between steps, Python handles Ctrl-C.
# Every pair moves log Z, so it takes only this share of the vectors' learning rate.
_LOG_PARTITION_RATE = 0.05
_SHUFFLE_TOKENS = 2**19
# Words that share n-grams correct the same errors, so their changes are discounted.
_SUBWORD_DAMPING = 1.0
_MAX_SUBWORD_PARTS = 12  # Shorter spans compose each word more often, which is slower.

_Totals = tuple[float, float]
_Batch = tuple[NDArray[np.int64], int]


class WindowTask:
    """Trains on the spans of a plan.

    The spans are shuffled only within runs of half a million tokens, so a large corpus
    is read nearly in order. Each thread takes the next span when it is free, and
    updates the model without locks. Threads that write to the same rows slow each other
    down, so each changes the commonest rows in a copy, which it merges often.
    """

    def __init__(
        self,
        model: Model,
        sieve: Sieve,
        plan: SpanPlan,
        *,
        noise: NDArray[np.float64],
        kept_counts: NDArray[np.float64],
        learning_rate: float,
        n_epochs: int,
        workers: Workers,
        streams: Streams,
    ) -> None:
        self.model, self.sieve, windows = model, sieve, plan.windows
        self.workers, self.streams = workers, streams
        self.reach = windows.reach(plan.n_tokens)
        self.log_k = math.log(windows.k)

        worth_a_thread = int(len(plan.spans) * plan.mean_work / (2 * SPAN_WORK))
        n_threads = max(1, min(workers.n_threads, worth_a_thread))
        if model.weights is not None and n_threads > 2:
            # Composed vectors see other threads' changes only from span to span.
            plan = plan.subdivide(min(n_threads - 1, _MAX_SUBWORD_PARTS))
        self.plan = plan
        self.steps = blocks(len(plan.spans), n_threads * _SPANS_PER_STEP)
        self.fall_per_step = learning_rate / max(n_epochs * len(self.steps), 1)

        n_private, self.n_merges, damping = plan_merging(plan, n_threads)
        group_size, block_inputs = stable_sizes(windows, noise, learning_rate)
        rates = None if windows.is_cbow else token_rates(kept_counts * n_epochs)
        table = AliasTable(noise)
        self.kernels = [
            WindowKernel(
                Rows(model.inputs.padded, n_private, damping)
                if model.weights is None
                else ComposedRows(model.inputs.padded, model.weights, _SUBWORD_DAMPING),
                Rows(model.outputs.padded, n_private, damping),
                table.threshold,
                table.alias,
                k=windows.k,
                window=min(windows.window or 0, 2**31 - 1),
                group_size=group_size,
                block_inputs=block_inputs,
                is_cbow=windows.is_cbow,
                rates=rates,
                cancelled=workers.closing,
                offset_rate=0 if model.log_partition is None else _LOG_PARTITION_RATE,
            )
            for _ in range(n_threads)
        ]

    @property
    def n_steps(self) -> int:
        return len(self.steps)

    def batches(self) -> Iterator[_Batch]:
        """Yield the spans of each step, with the epoch's seed."""
        runs = self.plan.spans[:, 0] // _SHUFFLE_TOKENS
        order = np.argsort(runs + self.streams.order.random(len(runs)))
        seed = int(self.streams.draws.integers(2**62))
        for step in self.steps:
            yield self.plan.spans[order[step]], seed

    def step(self, batch: _Batch, learning_rate: float) -> _Totals:
        spans, seed = batch
        # The rate goes on falling within a step, which may be much of an epoch.
        rates = learning_rate - self.fall_per_step * np.arange(len(spans)) / len(spans)
        queue = iter(list(zip(spans.tolist(), rates.tolist(), strict=True)))
        work = partial(self._train_spans, queue, seed)
        is_slow = self.plan.mean_work + self.plan.work_of_heaviest_token > 2 * SPAN_WORK
        loss, count = np.sum(self.workers.map(work, self.kernels, is_slow=is_slow), 0)
        return float(loss), float(count)

    def _train_spans(
        self,
        queue: Iterator[tuple[list[int], float]],
        seed: int,
        kernel: WindowKernel,
    ) -> _Totals:
        model = self.model
        loss = count = 0.0
        kernel.merge()
        for (start, stop), learning_rate in queue:
            span = self.sieve.select(start, stop, self.reach, seed)
            # Binary NCE's logit is (s + log q - log Z) - log kq = s - log Z - log k.
            if model.log_partition is not None:
                kernel.offset = -model.log_partition - self.log_k
            span_loss, span_count = kernel.train(
                span, learning_rate, seed + 2**62 + start, self.n_merges
            )
            if model.log_partition is not None:
                model.log_partition = -kernel.offset - self.log_k
            loss += span_loss
            count += span_count
            checkpoint()
        return loss, count
