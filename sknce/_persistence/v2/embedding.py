"""What has changed in the embedder since format 2."""

import numpy as np

from sknce._persistence.v2.step import STEP
from sknce._utils.stored import State

STEP.dropped_parameters["NegativeSamplingEmbedder"].append("unknown")


@STEP.reshapes("LeftOut")
def _count_the_kinds(fields: State, _: State) -> None:
    """Format 2 held a hash of each token that was left out."""
    if isinstance(fields.get("hashes"), np.ndarray):
        fields["n_kinds"] = fields.pop("hashes").size
