"""InfoNCE: encoders learned from pairs, and mutual information."""

from sknce._contrastive.encoder import InfoNCEEncoder
from sknce._contrastive.information import MutualInformation, mutual_information

__all__ = ["InfoNCEEncoder", "MutualInformation", "mutual_information"]
