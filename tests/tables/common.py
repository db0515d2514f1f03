from functools import cache

import numpy as np
import pandas as pd

from sknce import NCEDensityEstimator
from sknce.energy import AutoregressiveEnergy
from sknce.noise import MixtureNoise


def quick(n_networks=1, **params):
    """The default energy, at a size that fits in a moment."""
    energy = AutoregressiveEnergy(n_networks, n_units=16, n_blocks=1, n_bumps=4)
    defaults = {
        "noise": MixtureNoise(2, warp=True),
        "max_iter": 6,
        "batch_size": 128,
        "n_iter_no_change": 100,
        "random_state": 0,
    }
    return NCEDensityEstimator(energy, **defaults | params)


def shop(n, seed=0):
    """Return related columns of every kind: text, a flag, counts and amounts."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    visits = rng.poisson(0.7 + 1.5 * kind)
    amount = rng.lognormal(0.3 * visits, 0.5) * (rng.random(n) < 0.4 + 0.2 * kind)
    return pd.DataFrame(
        {
            "kind": np.array(["new", "regular", "vip"])[kind],
            "member": rng.random(n) < 0.1 + 0.4 * kind,
            "visits": visits,
            "amount": amount,
        }
    )


@cache
def shop_model():
    """Return a model of `shop`, which must not be changed."""
    return quick(2, max_iter=15).fit(shop(2000))
