"""What has changed in the classifier and the encoder since format 2."""

from sknce._persistence.v2.step import STEP
from sknce._utils.stored import State


@STEP.reshapes("NCEClassifier")
def _add_started_with(fields: State, _: State) -> None:
    """A classifier that began in format 1 has no record of its first `alpha`."""
    fields.setdefault("started_with", {})
