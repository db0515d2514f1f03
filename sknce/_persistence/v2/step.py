"""The step from format 2 to format 3, and the changes that all estimators share."""

from sknce._persistence.steps import Step
from sknce._utils.stored import CLASSES, MIGRATIONS, RETIRED, State, Stored

STEP = Step()
MIGRATIONS[2] = STEP


def find_class(name: str) -> type[Stored] | None:
    """Return the class for a stored name of format 2, or None for an unknown name."""
    return CLASSES.get(name) or RETIRED.get(name)


@STEP.reshapes(
    "NCEClassifier", "InfoNCEEncoder", "NCELanguageModel", "NegativeSamplingEmbedder"
)
def _spell_no_scores_as_none(fields: State, _: State) -> None:
    if fields.get("validation_scores_") == []:
        fields["validation_scores_"] = None
