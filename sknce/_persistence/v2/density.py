"""The densities of format 2, which had five classes of sample space."""

from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy as np

from sknce._persistence.steps import Record, retire
from sknce._persistence.v2.step import STEP
from sknce._persistence.v2.table_model import convert_ensemble
from sknce._table_model.noise import has_conditionals
from sknce._tables.columns import Column, Levels, Reals, Steps
from sknce._tables.forms import Form
from sknce._tables.grids import Grid
from sknce._tables.reading import RawColumn
from sknce._tables.space import TableSpace
from sknce._training import describe_params
from sknce._utils.stored import State
from sknce.energy.choosing import adopt
from sknce.energy.covers.chain import ChainNoise
from sknce.noise.rows import resolve_noise

#: A `Record`, whose attributes are whatever a file holds.
Old = Any

_COLUMNS: dict[str, type[Column]] = {
    "categorical": Levels,
    "integer": Steps,
    "continuous": Reals,
}

retire("BoxSpace", "BinarySpace", "SphereSpace", "Lattice", "Column")
retire("BinaryCover", "Ensemble", "WrappedEnergy")


def _column(old: Old, bounds: np.ndarray) -> Column:
    """Convert a column once, since a margin and a space share it."""
    if not hasattr(old, "converted"):
        cls = _COLUMNS[old.type]
        state = vars(old) | {
            "form": Form.plain(),
            "bounds": bounds,
            "walls": np.array([-np.inf, np.inf]),
            "is_closed": cls is Levels,
            "gap_share": 0.0,
            "width": float(old.step),
            "is_exact": False,
            "is_smooth": False,
            "n_pooled": 0,
            "n_unseen": 1,
        }
        old.converted = cls.from_state({x: state[x] for x in cls._schema.fields})
    return old.converted


def _columns(old: list[Old], box: Old) -> list[Column]:
    bounds = np.column_stack([box.low, box.high])
    return [_column(*each) for each in zip(old, bounds, strict=True)]


def _space(old: Old, n_columns: int, names: Any = None) -> TableSpace:
    if isinstance(old, TableSpace):
        return old
    if (kind := old._schema.name) == "Lattice":
        columns = _columns(old.columns, old.box)
    else:
        columns = []
        for j, name in enumerate(range(n_columns) if names is None else names):
            raw = RawColumn(name, "float", np.empty(0))
            columns.append(
                Steps(raw, Grid(0.0, 1.0)) if kind == "BinarySpace" else Reals(raw)
            )
            if kind != "SphereSpace":
                pair = (old.low[j], old.high[j]) if kind == "BoxSpace" else (0, 1)
                columns[-1].bounds = np.array(pair, dtype=np.float64)
    space = TableSpace(columns, is_strict=True)
    space.library = getattr(old, "library", "pandas")
    space.on_sphere = kind == "SphereSpace"
    return space


@STEP.reshapes("TableSpace")
def _move_bounds_to_columns(fields: State, _: State) -> None:
    columns = _columns(fields["columns"], fields.pop("box"))
    fields.update(columns=columns, is_strict=False, on_sphere=False)
    fields.update(rules=[], is_frame=False)


@STEP.reshapes("Margin")
def _move_bounds_to_column(fields: State, _: State) -> None:
    fields["column"] = _column(fields["column"], fields.pop("bounds"))
    fields["is_apart"] = np.ones(len(fields["specials"]), dtype=bool)
    fields["extent"] = fields["warp"].knots[[0, -1]].clip(*fields["column"].bounds)
    del fields["wide_steps"]


@STEP.reshapes("ChainNoise", "AutoregressiveNoise", unfitted=True)
def _convert_parameter(fields: State, params: State) -> None:
    if (old := params["space"]) is not None:
        params["space"] = _space(old, len(getattr(old, "low", ())))


@STEP.reshapes(
    "GaussianEnergy", "ICAEnergy", "MLPEnergy", "CustomEnergy", "ExponentialFamily"
)
@STEP.reshapes(None, "WrappedEnergy", unfitted=True)
def _convert_space(fields: State, attributes: State) -> None:
    """A user's subclass has no stored name, and in format 1 it had no fields."""
    for state in (fields, attributes):
        if isinstance(state.get("space_"), Record):
            shape = state["n_features_in_"], state.get("feature_names_in_")
            state["space_"] = _space(state["space_"], *shape)


@STEP.reshapes("AutoregressiveEnergy")
def _convert_ensemble(fields: State, _: State) -> None:
    fields["model"] = convert_ensemble(fields.pop("ensemble"), fields["space_"])


STEP.dropped_parameters["NCEDensityEstimator"].append("dequantize")
STEP.new_parameters["NCEDensityEstimator"].update(rules=False, min_frequency=1)


@STEP.reshapes("NCEDensityEstimator", unfitted=True)
def _name_energy(_: State, params: State) -> None:
    """``energy="auto"`` was "mlp" for a noise without conditionals."""
    if isinstance(params["energy"], str) and params["energy"] == "auto":
        with suppress(TypeError, ValueError):
            is_table = has_conditionals(resolve_noise(params["noise"]))
            params["energy"] = "auto" if is_table else "mlp"


@STEP.reshapes("NCEDensityEstimator", unfitted=True)
def _declare_types(fields: State, params: State) -> None:
    """``dequantize=False`` made each numeric column plainly continuous."""
    if params.get("dequantize") not in (False, np.False_):
        return
    params["point_masses"] = False
    if types := fields.get("column_types_"):
        params["column_types"] = dict(types)
    elif params["column_types"] == "auto":
        params["column_types"] = "continuous"


@STEP.reshapes("NCEDensityEstimator")
def _complete_estimator(fields: State, params: State) -> None:
    if isinstance(wrapper := fields["energy_"], Record):
        fields["energy_"] = adopt(vars(wrapper).pop("wrapped"))
        fields["energy_"].__dict__.update(vars(wrapper))
    if not fields["energy_"].space_.is_strict:
        fields["rules_"] = []
    if isinstance(cover := fields["cover"], Record):
        fields["cover"] = ChainNoise(fields["energy_"].space_).fit(
            vars(cover)["centres"]
        )
    if fields["started_with"].pop("dequantize", None) == "False":
        changed = {"column_types", "point_masses"} & fields["started_with"].keys()
        fields["started_with"] |= describe_params(SimpleNamespace(**params), changed)
