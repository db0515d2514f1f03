"""The default LSTM language model written plainly in PyTorch, as a peer for speed.

Batches hold lines of like length, since `nn.LSTM` is fastest on a padded block.
"""

import math
from collections.abc import Iterator

import torch
from torch import nn
from torch.nn import functional

WIDTH, CELLS, GAIN, K, BATCH = 192, 384, 2.0, 1024, 1408
DROPOUT, WORD_DROPOUT, ALPHA = 0.25, 0.05, 0.15
END, PADDING = 0, -1

Documents = list[list[str]]


class Model(nn.Module):
    def __init__(self, unigram: torch.Tensor) -> None:
        super().__init__()
        scale = 0.6 / WIDTH**0.5
        self.vectors = nn.Parameter(scale * torch.randn(len(unigram), WIDTH))
        self.bias = nn.Parameter(unigram.log())
        self.log_partition = nn.Parameter(torch.zeros(()))
        self.lstm = nn.LSTM(WIDTH, CELLS)
        self.projection = nn.Linear(CELLS, WIDTH, bias=False)
        self.shortcut = nn.Linear(WIDTH, WIDTH, bias=False)
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, targets: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the context vectors and targets of a block of (steps, lines)."""
        words = functional.pad(targets[:-1].clamp(min=0), (0, 0, 1, 0), value=END)
        inputs = GAIN * functional.embedding(words, self.vectors)
        if self.training:
            inputs = inputs * (torch.rand(*words.shape, 1) > WORD_DROPOUT)
        inputs = self.dropout(inputs)
        outputs = self.dropout(self.lstm(inputs)[0])
        hidden = GAIN * self.projection(outputs) + self.shortcut(inputs)
        return hidden[targets != PADDING], targets[targets != PADDING]


def blocks(documents: Documents, vocabulary: dict[str, int]) -> Iterator[torch.Tensor]:
    lines: list[torch.Tensor] = []
    for i, words in enumerate(sorted(documents, key=len), 1):
        lines.append(torch.tensor([*map(vocabulary.__getitem__, words), END]))
        if len(lines) * len(lines[-1]) >= BATCH or i == len(documents):
            yield nn.utils.rnn.pad_sequence(lines, padding_value=PADDING)
            lines = []


def train_one_epoch(
    documents: Documents, words: list[str]
) -> tuple[Model, dict[str, int]]:
    """Return the model after an epoch of binary NCE, and its vocabulary."""
    torch.manual_seed(0)
    vocabulary = {word: i for i, word in enumerate(["</s>", *words])}
    batches = list(blocks(documents, vocabulary))
    tokens = torch.cat([block[block != PADDING] for block in batches])
    counts = torch.bincount(tokens, minlength=len(vocabulary)).clamp(min=1)
    unigram = counts / counts.sum()
    cumulative, log_kq = unigram.cumsum(0)[:-1], unigram.log() + math.log(K)
    model = Model(unigram)
    groups = [
        {
            "params": [p for p in model.parameters() if p.ndim == n],
            "weight_decay": decay,
        }
        for n, decay in [(2, ALPHA), (1, 0.0), (0, 0.0)]
    ]
    optimizer = torch.optim.AdamW(groups, lr=6e-3, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for i in torch.randperm(len(batches)):
        hidden, seen = model(batches[i])
        points = (torch.arange(K) + torch.rand(K)) / K
        draws, repeats = torch.searchsorted(cumulative, points).unique(
            return_counts=True
        )
        offsets = model.bias - log_kq - model.log_partition
        vectors = functional.embedding(torch.cat([seen, draws]), model.vectors)
        data = (hidden * vectors[: len(seen)]).sum(dim=1) + offsets[seen]
        noise = functional.linear(hidden, vectors[len(seen) :], offsets[draws])
        loss = functional.softplus(-data) + functional.softplus(noise) @ repeats.float()
        optimizer.zero_grad()
        loss.mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    return model, vocabulary


@torch.no_grad()
def perplexity(model: Model, vocabulary: dict[str, int], documents: Documents) -> float:
    """Return the exact perplexity of documents whose words are all known."""
    model.eval()
    losses = []
    for block in blocks(documents, vocabulary):
        hidden, targets = model(block)
        scores = hidden @ model.vectors.T + model.bias
        losses.append(functional.cross_entropy(scores, targets, reduction="none"))
    return math.exp(torch.cat(losses).mean().item())
