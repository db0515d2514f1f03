"""The default language model written plainly in PyTorch, as a peer for speed."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional

WIDTH, CONTEXT, HISTORY, DECAY, HIDDEN = 128, 3, 16, 0.85, 384
K, BLOCK, BATCH, DROPOUT = 256, 256, 2048, 0.15
PADDING = 0


class Model(nn.Module):
    def __init__(self, unigram: torch.Tensor) -> None:
        super().__init__()
        self.vectors = nn.Parameter(0.05 * torch.randn(len(unigram), WIDTH))
        self.bias = nn.Parameter(unigram.log())
        self.log_partition = nn.Parameter(torch.zeros(()))
        self.layers = nn.Sequential(
            nn.Dropout(DROPOUT),
            nn.Linear((CONTEXT + 1) * WIDTH, HIDDEN),
            nn.ReLU(),
            nn.Dropout(DROPOUT),
            nn.Linear(HIDDEN, WIDTH),
        )
        weights = DECAY ** torch.arange(HISTORY)
        self.history_weights = weights / weights.norm()

    def forward(self, contexts: torch.Tensor) -> torch.Tensor:
        recent = functional.embedding(contexts[:, :CONTEXT], self.vectors)
        history = functional.embedding_bag(
            contexts,
            self.vectors,
            mode="sum",
            per_sample_weights=self.history_weights * (contexts != PADDING),
        )
        return self.layers(torch.cat([recent.flatten(1), history], dim=1))


def encode(
    documents: list[list[str]], vocabulary: dict[str, int]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each prediction's last words, nearest first, and its target."""
    ids, positions = [], []
    for words in documents:
        ids += [PADDING] * HISTORY
        positions += range(len(ids), len(ids) + len(words) + 1)
        ids += [vocabulary[word] for word in words]
        ids.append(PADDING)
    text, at = np.array(ids), np.array(positions)
    return torch.tensor(text[at[:, None] - 1 - np.arange(HISTORY)]), torch.tensor(
        text[at]
    )


def train_one_epoch(
    documents: list[list[str]], words: list[str]
) -> tuple[Model, dict[str, int]]:
    """Return the model after an epoch of binary NCE, and its vocabulary."""
    torch.manual_seed(0)
    vocabulary = {word: i for i, word in enumerate(["</s>", *words])}
    contexts, targets = encode(documents, vocabulary)
    counts = torch.bincount(targets, minlength=len(vocabulary)).clamp(min=1)
    unigram = counts / counts.sum()
    log_kq = unigram.log() + math.log(K)
    model = Model(unigram)
    groups = [
        {
            "params": [p for p in model.parameters() if p.ndim == 2],
            "weight_decay": 0.15,
        },
        {"params": [p for p in model.parameters() if p.ndim < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=6e-3, fused=True)
    batches = torch.randperm(len(targets)).split(BATCH)[:-1]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for rows in batches:
        hidden, seen = model(contexts[rows]), targets[rows]
        draws = torch.multinomial(unigram, BATCH // BLOCK * K, True).view(-1, K)
        offsets = model.bias - log_kq - model.log_partition
        data = (hidden * functional.embedding(seen, model.vectors)).sum(dim=1)
        vectors = functional.embedding(draws, model.vectors)
        noise = hidden.view(-1, BLOCK, WIDTH) @ vectors.mT + offsets[draws][:, None]
        loss = functional.softplus(-data - offsets[seen]).sum()
        loss = (loss + functional.softplus(noise).sum()) / BATCH
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return model, vocabulary


@torch.no_grad()
def perplexity(
    model: Model, vocabulary: dict[str, int], documents: list[list[str]]
) -> float:
    """Return the exact perplexity of documents whose words are all known."""
    contexts, targets = encode(documents, vocabulary)
    model.eval()
    total = 0.0
    for rows in torch.arange(len(targets)).split(512):
        scores = model(contexts[rows]) @ model.vectors.T + model.bias
        total += functional.cross_entropy(scores, targets[rows], reduction="sum").item()
    return math.exp(total / len(targets))
