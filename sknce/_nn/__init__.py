"""Networks: dense layers, the sampled output layer, and their training by AdamW."""

from sknce._nn.adamw import AdamW
from sknce._nn.dense import MLP, drop_out
from sknce._nn.output import SampledOutput
from sknce._nn.output_loss import OutputLoss
from sknce._nn.parameters import Gradients, Parameter, RowGradient, SparseRows
from sknce._nn.recurrent import SHORT_MEMORY, LSTMLayer, Memory, Packing
from sknce._nn.task import GradientTask, shuffled_batches

__all__ = [
    "MLP",
    "SHORT_MEMORY",
    "AdamW",
    "GradientTask",
    "Gradients",
    "LSTMLayer",
    "Memory",
    "OutputLoss",
    "Packing",
    "Parameter",
    "RowGradient",
    "SampledOutput",
    "SparseRows",
    "drop_out",
    "shuffled_batches",
]
