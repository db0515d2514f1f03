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


def default(**params):
    """The default model. It is quick enough on a table of a thousand rows."""
    return NCEDensityEstimator(**{"random_state": 0} | params)


def orders(n, seed=0):
    """Return a table with identifiers, working days, money, rules and gaps."""
    rng = np.random.default_rng(seed)
    city, net = rng.integers(20, size=n), rng.lognormal(3.5, 0.7, n).round(2)
    shipping = rng.choice([0, 4.99, 9.5], n)
    placed = np.busday_offset("2023-01-02", rng.integers(500, size=n))
    returned = rng.random(n) < 0.14
    return pd.DataFrame(
        {
            "order_id": 5000 + n * seed + np.arange(n),
            "email": [f"person{i}@mail.test" for i in rng.integers(n // 2, size=n)],
            "city": [f"city {i}" for i in city],
            "country": pd.Categorical([f"land {i % 5}" for i in city]),
            "placed": placed.astype("M8[us]"),
            "shipped": np.busday_offset(placed, rng.poisson(2, n)).astype("M8[us]"),
            "net": net,
            "shipping": shipping,
            "total": net + shipping,
            "returned": returned,
            "refund": np.where(
                returned, (net * rng.uniform(0.2, 1, n)).round(2), np.nan
            ),
        }
    )


@cache
def orders_model():
    """Return a model of `orders`, which must not be changed."""
    return default().fit(orders(1200))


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
