"""A decoder-only transformer with the layout and the starting weights of GPT-2."""

import math

import torch
from torch import Tensor, nn

_WEIGHT_SCALE = 0.02


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.qkv = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        dropout = self.dropout if self.training else 0.0
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, dropout_p=dropout, is_causal=True)
        result: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return result


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.attention = _Attention(width, heads, dropout)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.dropout(self.attention(self.attention_norm(x)))
        result: Tensor = x + self.dropout(self.mlp(self.mlp_norm(x)))
        return result


class GPT(nn.Module):
    """Pre-norm blocks over learned positions. The output layer shares the token embedding's weights."""

    positions: Tensor

    def __init__(self, vocabulary: int, window: int, width: int, layers: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.embedding_position = nn.Embedding(window, width)
        self.register_buffer("positions", torch.arange(window), persistent=False)
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.Sequential(*(_Block(width, heads, dropout) for _ in range(layers)))
        self.final_norm = nn.LayerNorm(width)
        for name, layer in self.named_modules():
            if isinstance(layer, nn.Linear | nn.Embedding):
                # The 2·layers branches that add to the stream start smaller, so that depth does not widen it.
                adds_to_stream = name.endswith(("attention.output", "mlp.2"))
                nn.init.normal_(layer.weight, std=_WEIGHT_SCALE / math.sqrt(2 * layers if adds_to_stream else 1))
            if isinstance(layer, nn.Linear):
                nn.init.zeros_(layer.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.dropout(self.embedding(tokens) + self.embedding_position(self.positions[: tokens.shape[1]]))
        return torch.matmul(self.final_norm(self.blocks(x)), self.embedding.weight.T)
