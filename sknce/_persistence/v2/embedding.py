"""What has changed in the embedder since format 2."""

from sknce._persistence.v2.step import STEP

STEP.dropped_parameters["NegativeSamplingEmbedder"].append("unknown")
