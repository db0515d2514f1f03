"""What has changed in the classifier and the encoder since format 2."""

import numpy as np

from sknce._persistence.v2.step import STEP
from sknce._tables.extremes import Extremes
from sknce._tables.taming import TamingMap
from sknce._utils.stored import State

STEP.new_parameters["InfoNCEEncoder"]["share_network"] = False


@STEP.reshapes("NCEClassifier")
def _add_started_with(fields: State, _: State) -> None:
    """A classifier that began in format 1 has no record of its first `alpha`."""
    fields.setdefault("started_with", {})


@STEP.reshapes("ColumnScaler")
def _clip_by_a_taming_map(fields: State, _: State) -> None:
    """Format 2 clipped each column, which is a map that is level beyond its bends."""
    low, high = fields.pop("low"), fields.pop("high")
    taming = TamingMap(Extremes(*fields.pop("extremes")), len(low))
    taming.low, taming.high, taming.tail = low, high, np.zeros(len(low))
    columns = taming.far_columns
    taming.far_places = np.clip(taming.far_values, low[columns], high[columns])
    fields["taming"] = taming
