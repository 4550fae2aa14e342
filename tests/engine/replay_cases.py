"""Rules and models with the habits that a recorded graph gets wrong."""

import itertools
import random

import numpy as np
import torch
from torch import nn

from gsbench import Data, Move, NetworkProblem, Rule

CALLS = {"count": 0}


class Habit(Rule):
    habit: str

    def step(self, w, state, oracle):
        gradient = oracle.gradient(w, oracle.draw(self.batch_size))
        scale = 1 / (1 + gradient.norm())
        if self.habit == "item":
            scale = 1 / (1 + gradient.norm().max().item())
        elif self.habit == "late counter":
            state["count"] = state.get("count", 0) + 1
            scale = scale * (0.5 if state["count"] > 20 else 1)
        elif self.habit == "global counter":
            CALLS["count"] = CALLS["count"] + 1 if state else 0
            state["begun"] = True
            scale = scale * (0.5 if CALLS["count"] > 20 else 1)
        elif self.habit == "late branch":
            scale = scale * (0.5 if oracle.steps > 20 else 1)
        elif self.habit == "python random":
            scale = scale * random.random()
        elif self.habit == "numpy random":
            scale = scale * np.random.rand()
        elif self.habit == "torch random":
            scale = scale * torch.rand_like(scale)
        elif self.habit == "swapped state":
            state["new"], state["old"] = state.get("old", gradient.zeros()).add_(gradient), state.get("new", w.zeros())
            gradient = state["old"]
        elif self.habit == "period":
            gradient = oracle.gradient(w, oracle.draw(3, "other")) if oracle.every(7) else gradient
        return Move(gradient, scale * (oracle.steps + 1) ** -0.5)


class _Net(nn.Module):
    def __init__(self, habit):
        super().__init__()
        self.habit, self.calls = habit, 0
        self.first, self.norm, self.last = nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Linear(6, 3)
        self.spare = nn.Linear(2, 2) if habit == "unused" else None
        self.table = nn.Embedding(5, 6, sparse=habit == "sparse", max_norm=0.5 if habit == "max norm" else None)
        self.register_buffer("level", torch.zeros(()))
        self.plain = torch.zeros(())
        self.ticks = itertools.count() if habit == "iterator" else None

    def forward(self, x):
        hidden = self.norm(self.first(x) + self.table((x[:, 0] > 0).long())).tanh()
        if self.habit == "dropout":
            hidden = nn.functional.dropout(hidden, 0.3, self.training)
        elif self.habit == "item":
            hidden = hidden / (1 + hidden.abs().max().item())
        elif self.habit == "tolist":
            hidden = hidden * (2 + hidden[0].tolist()[0])
        elif self.habit == "if":
            hidden = hidden * 2 if hidden[0, 0] > 0 else hidden
        elif self.habit == "mask":
            hidden = hidden + hidden[hidden > 0].mean()
        elif self.habit == "late counter":
            self.calls += 1
            hidden = hidden * (2 if self.calls > 8 else 1)
        elif self.habit == "iterator" and self.training:
            hidden = hidden * (2 if next(self.ticks) > 16 else 1)
        elif self.habit == "python random":
            hidden = hidden * (2 if random.random() < 0.1 else 1)
        elif self.habit == "numpy random":
            hidden = hidden * np.random.rand()
        elif self.habit == "buffer in place":
            hidden = hidden + self.level.add_(0.01)
        elif self.habit == "buffer rebound":
            self.level = self.level + 0.01
            hidden = hidden + self.level
        elif self.habit == "hidden write":
            hidden = hidden * (1 + self.plain.data.add_(0.01).to(hidden.device))
        elif self.habit == "counts large batches":
            self.calls += len(x) > 8
            hidden = hidden * (1 + self.calls)
        elif self.habit == "host tensor":
            hidden = hidden * torch.tensor([1.0, 2, 3, 4, 5, 6], device=hidden.device)
        return self.last(hidden)


class Habits(NetworkProblem):
    habit: str

    def build(self, rng):
        x = rng.standard_normal((40, 4))
        return Data(train=(x, (x[:, 0] > 0).astype(int) + (x[:, 1] > 0)))

    def model(self, data):
        return _Net(self.habit)
