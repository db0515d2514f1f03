"""Fit the peer TabularARGN. It needs an environment of its own: mostlyai-engine.

python benchmarks/_tabular_argn.py TRAIN.csv SAMPLES.csv N_SAMPLES
"""

import sys
import time

import pandas as pd
import torch
from mostlyai.engine import TabularARGN

if __name__ == "__main__":
    torch.set_num_threads(1)
    train, model = pd.read_csv(sys.argv[1]), TabularARGN(verbose=0, random_state=0)
    start = time.process_time()
    model.fit(train)
    seconds = time.process_time() - start
    model.sample(int(sys.argv[3]))[train.columns].to_csv(sys.argv[2], index=False)
    print(seconds)
