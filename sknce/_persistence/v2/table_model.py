"""The table model of format 2, whose networks kept each matrix whole, zeros and all."""

from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from sknce._nn import Parameter
from sknce._persistence.steps import retire
from sknce._table_model import TableModel, wiring
from sknce._table_model.network import TableNetwork
from sknce._table_model.noise import TableNoise
from sknce._table_model.parts import Parts
from sknce._tables.space import TableSpace
from sknce._utils.typing import Floats

#: A `Record`, whose attributes are whatever a file holds.
Old = Any

retire("TableNetwork", "CellInputs", "MaskedNetwork")


def convert_ensemble(old: Old, space: TableSpace) -> TableModel:
    """Return the model for an ensemble. Each of its columns was one part."""
    parts = Parts.from_state({"space": space, "margins": list(old.margins)})
    networks = [_network(each, parts) for each in old.networks]
    noise = TableNoise(old.fitted_noise, parts)
    model = TableModel(parts, [*networks, noise], old.fitted_noise)
    model.weigh(old.noise_weight)
    return model


def _network(old: Old, parts: Parts) -> TableNetwork:
    inputs, layers, d = old.inputs, old.layers, len(old.order)
    fields = {
        "parts": parts,
        "order": old.order,
        "ranks": np.tile(np.arange(d, dtype=np.int64), (2, 1)),
        "n_slots": np.bincount(np.minimum(inputs.owners, d), minlength=d).astype(
            np.int64
        ),
        "n_units": len(layers.first.value),
        "n_layers": len(layers.hidden.value),
        "n_bumps": min(old.n_bumps, 1000),
        "is_two_way": False,
        "is_tied": False,
        "n_waves": len(inputs.frequencies.value),
        "amplitudes": inputs.amplitudes.ravel()[: len(inputs.frequencies.value)],
        "limit": inputs.limit,
        "mean": inputs.mean.ravel().astype(np.float64),
        "factor": inputs.loadings.T.astype(np.float64),
    }
    plan = wiring.Wiring(cast(TableNetwork, SimpleNamespace(**fields)))
    weights = Parameter(np.zeros(plan.n_weights))
    weights.n_steps = layers.first.n_steps
    for name in ("value", "mean", "square"):
        _rearrange(old, name, plan, getattr(weights, name))
    return TableNetwork.from_state(fields | {"weights": weights})


def _rearrange(old: Old, name: str, plan: wiring.Wiring, out: Floats) -> None:
    """Copy the array `name` of each old parameter to its place in one vector.

    The inputs were sorted by their kind, and the outputs had all bumps last.
    """
    inputs = old.inputs
    arrays = {
        key: getattr(value, name)
        for key, value in (vars(old) | vars(inputs) | vars(old.layers)).items()
        if isinstance(value, Parameter)
    }
    ranks = np.r_[np.tile(inputs.bodies, 2 + len(inputs.amplitudes)), inputs.owners]
    by_rank, places = np.argsort(ranks, kind="stable"), np.arange(len(plan.parts))
    owners = np.r_[
        np.repeat(places, plan.parts["n_values"]),
        np.repeat(places, 3 * plan.parts["n_bumps"]),
    ]
    plan.put(out, wiring.FIRST, arrays["first"][:, by_rank])
    plan.put(out, wiring.BIASES, arrays["biases"])
    plan.put(out, wiring.FREQUENCIES, arrays["frequencies"][..., 0].T.ravel())
    plan.put(out, wiring.LOG_PARTITIONS, arrays["log_partitions"])
    for i, matrix in enumerate(arrays["hidden"]):
        plan.put(out, wiring.HIDDEN_LAYERS + i, matrix)
    for place, part in enumerate(plan.parts):
        slots = inputs.starts[inputs.owners == place] + np.arange(part["n_levels"])
        own = np.flatnonzero(owners == place)
        matrices = {
            wiring.EMBEDDING: arrays["embeddings"][slots.T.ravel()],
            wiring.LAST: arrays["last"][own],
            wiring.LINKS: arrays["links"][own[: part["n_values"]]][:, by_rank],
            wiring.OUTPUT_BIAS: arrays["output_bias"][own],
        }
        for kind, matrix in matrices.items():
            plan.put(out, plan.number(kind, place), matrix)
