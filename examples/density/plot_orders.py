"""
A synthetic copy of an orders table
===================================

A business table has identifiers, dates, money and gaps, and rules that every row keeps.
With its defaults the density finds those rules, and its samples keep them too. They
have the table's own dtypes, so they fit into the database that the rows came from.

No real identifier or address is stored or drawn. But samples have no formal guarantee
of privacy: they can be close to a real row.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sknce import NCEDensityEstimator
from sknce.plotting import SamplesDisplay

rng, n = np.random.default_rng(0), 3000
countries = {"Lyon": "FR", "Paris": "FR", "Bonn": "DE", "Kiel": "DE", "Oslo": "NO"}
city = pd.Series(rng.choice(list(countries), n))
placed = np.busday_offset("2024-01-01", rng.integers(500, size=n))
quantity, price = 1 + rng.poisson(1, n), rng.lognormal(3, 0.6, n).round(2)
net = (quantity * price).round(2)
shipping = np.where(net > 60, 0, np.where(city == "Oslo", 12.5, 4.99))
returned = rng.random(n) < 0.1 + 0.1 * (price > 30)
refund = (net * rng.uniform(0.3, 1, n)).round(2)
orders = pd.DataFrame(
    {
        "order_id": 10_000 + np.arange(n),
        "email": [f"customer{i}@example.com" for i in rng.integers(900, size=n)],
        "city": city,
        "country": city.map(countries).astype("category"),
        "placed": placed,
        "shipped": np.busday_offset(placed, rng.poisson(2, n)),
        "quantity": quantity.astype(np.uint8),
        "price": price,
        "net": net,
        "shipping": shipping,
        "total": (net + shipping).round(2),
        "returned": returned,
        "refund": np.where(returned, refund, np.nan),
    }
)

model = NCEDensityEstimator(random_state=0).fit(orders)
print(*model.rules_, sep="\n")

# %%
# The copy has fresh identifiers, and its refunds are empty unless the order came back.

copy = model.sample(n, random_state=0)
print(copy.head().T.to_string())
print("The same dtypes:", copy.dtypes.equals(orders.dtypes))

# %%
# Working days stay working days, and no order is shipped before it is placed.


def with_details(table):
    return table.assign(
        weekday=table.shipped.dt.day_name(),
        days_to_ship=(table.shipped - table.placed).dt.days,
    )


shown = ["placed", "weekday", "days_to_ship", "shipping", "total", "refund"]
SamplesDisplay.from_tables(with_details(orders), with_details(copy), features=shown)
plt.show()
