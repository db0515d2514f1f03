"""Kill a process at random moments during save, and check the file each time.

    python benchmarks/text_kill.py

Needs fork. It reads no data.
"""

import os
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from _common import report, timed

import sknce

N_KILLS = 100


def kill_during_save(model, path, delay):
    ready, tell = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(tell, b".")
            sknce.save(model, path)
        finally:
            os._exit(0)
    os.read(ready, 1)
    time.sleep(delay)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    os.close(ready)
    os.close(tell)


def main():
    rng = np.random.default_rng(0)
    documents = np.arange(20_000).reshape(-1, 20)
    embedder = sknce.NegativeSamplingEmbedder(min_count=1, max_iter=1, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.sknce")
        sknce.save(embedder.fit(documents[:5]), path)
        old = path.read_bytes()
        _, seconds = timed(sknce.save, embedder.fit(documents), path)
        names = {old: "the old file", path.read_bytes(): "the new file"}
        outcomes = Counter({"a damaged file": 0, "a temporary file too": 0})
        for _ in range(N_KILLS):
            path.write_bytes(old)
            kill_during_save(embedder, path, rng.uniform(0, 1.5 * seconds))
            outcomes[names.get(path.read_bytes(), "a damaged file")] += 1
            sknce.load(path)
            for leftover in Path(folder).glob(".sknce-*.tmp"):
                outcomes["a temporary file too"] += 1
                leftover.unlink()
    for outcome, count in outcomes.items():
        report(f"kills that left {outcome}", count, f"of {N_KILLS}")
    assert not outcomes["a damaged file"]
    assert outcomes["a temporary file too"], "No kill fell inside the write."


if __name__ == "__main__":
    main()
