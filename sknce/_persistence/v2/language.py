"""What has changed in the language model since format 2."""

from sknce._persistence.v2.step import STEP
from sknce._utils.stored import State

STEP.new_parameters["NCELanguageModel"] |= {"mixture": False, "max_runs": 1_000_000}
STEP.new_fields["NCELanguageModel"] |= {"average": None}
STEP.new_fields["UnknownWords"] |= {"n_masked": 0, "n_unseen": 0}


@STEP.reshapes("UnknownWords")
def _forget_left_out_words(fields: State, _: State) -> None:
    """Format 2 held a hash of each word that was left out of the vocabulary."""
    fields["n_left_out"] = len(fields.pop("hashes"))
