"""Sparse features, whose products take time and memory in proportion to their non-zeros.

Both kinds stand in for a dense `[seeds, rows, features]`: they have its `shape` and `mT`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gsbench.core.problem import Placement

# Padding gives a batch a fixed shape, which a GPU can replay. Past this many entries, waiting for Python costs less.
_MOST_PADDED_ENTRIES = 2**23


class Compressed(NamedTuple):
    """A matrix in compressed sparse row form."""

    offsets: Tensor
    columns: Tensor
    values: Tensor

    @classmethod
    def of(cls, matrix: Any, placement: Placement) -> "Compressed":
        offsets, columns, values = map(placement.tensor, (matrix.indptr, matrix.indices, matrix.data))
        return cls(offsets.long(), columns.long(), values)


class _Product(torch.autograd.Function):
    """lanes @ matrix. Its derivative is the same product with the transpose, so it has every order."""

    @staticmethod
    def forward(ctx: Any, lanes: Tensor, matrix: "SparseMatrix") -> Tensor:
        ctx.matrix, (offsets, rows, values) = matrix, matrix.by_columns
        # A weighted bag of embeddings is this product. It is as fast as torch.sparse, and can be replayed.
        table = lanes.detach().flatten(0, -2).T.contiguous()
        sums = torch.nn.functional.embedding_bag(
            rows, table, offsets, mode="sum", per_sample_weights=values, include_last_offset=True
        )
        product = lanes.new_empty(*lanes.shape[:-1], len(sums))
        product.view(-1, len(sums)).copy_(sums.T)
        return product

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.mT.premultiplied(outer), None


@dataclass(frozen=True)
class SparseMatrix:
    """All rows of a split, which the seeds share."""

    by_rows: Compressed
    by_columns: Compressed

    @classmethod
    def of(cls, matrix: Any, placement: Placement) -> "SparseMatrix":
        """The scipy CSR `matrix` on a device."""
        return cls(Compressed.of(matrix, placement), Compressed.of(matrix.T.tocsr(), placement))

    @property
    def shape(self) -> tuple[int, int, int]:
        return 1, len(self.by_rows.offsets) - 1, len(self.by_columns.offsets) - 1

    @property
    def mT(self) -> "SparseMatrix":
        return SparseMatrix(self.by_columns, self.by_rows)

    def __getitem__(self, seeds: slice) -> "SparseMatrix":
        return self

    def premultiplied(self, lanes: Tensor) -> Tensor:
        """lanes @ self"""
        product: Tensor = _Product.apply(lanes, self)
        return product


@dataclass(frozen=True)
class SparseBatch:
    """Each seed's rows as lists of entries, `[seeds, 1, entries]`, which zeros pad to one length."""

    rows: Tensor
    columns: Tensor
    values: Tensor
    shape: tuple[int, int, int]

    @property
    def mT(self) -> "SparseBatch":
        seeds, rows, columns = self.shape
        return SparseBatch(self.columns, self.rows, self.values, (seeds, columns, rows))

    def premultiplied(self, lanes: Tensor) -> Tensor:
        """lanes @ self"""
        entries = (*lanes.shape[:2], -1)
        terms = lanes.gather(2, self.rows.expand(entries)).mul_(self.values)
        return lanes.new_zeros(*lanes.shape[:2], self.shape[2]).scatter_add_(2, self.columns.expand(entries), terms)


class RowPicker:
    """Makes batches of a sparse matrix's rows.

    Args:
        matrix: The rows to pick from.
        longest: The most non-zeros in any of them.
        fixed_shapes: Whether to give every row of a small batch the room of the longest.
    """

    def __init__(self, matrix: SparseMatrix, longest: int, fixed_shapes: bool) -> None:
        self._matrix, self._lengths = matrix, matrix.by_rows.offsets.diff()
        self._longest, self._fixed_shapes = longest, fixed_shapes

    def _padded(self, starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        slots = torch.arange(self._longest, device=starts.device)
        rows = torch.arange(starts.shape[1] * len(slots), device=starts.device) // len(slots)
        return rows[None], (starts[..., None] + slots).flatten(1), (slots >= lengths[..., None]).flatten(1)

    def _packed(self, starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ends = lengths.cumsum(1)
        slots = torch.arange(int(ends[:, -1].max()), device=starts.device)
        # A slot's row is the number of rows that end at or before it. The padding joins the last row.
        endings = ends.new_zeros(len(ends), len(slots) + 1).scatter_add_(1, ends[:, :-1], torch.ones_like(ends))
        rows = endings.cumsum_(1)[:, :-1]
        return rows, (starts + lengths - ends).gather(1, rows).add_(slots), slots >= ends[:, -1:]

    def pick(self, draws: Tensor) -> SparseBatch:
        """The rows that `draws`, `[seeds, rows]`, select."""
        offsets, columns, values = self._matrix.by_rows
        pads = self._fixed_shapes and draws.numel() * self._longest <= _MOST_PADDED_ENTRIES
        lay_out = self._padded if pads else self._packed
        rows, positions, is_padding = lay_out(offsets[draws], self._lengths[draws])
        flat = positions.clamp_max_(len(values) - 1).view(-1)
        columns, values = (array.index_select(0, flat).view(positions.shape) for array in (columns, values))
        values.masked_fill_(is_padding, 0)
        shape = (len(draws), draws.shape[1], self._matrix.shape[2])
        return SparseBatch(rows[:, None], columns[:, None], values[:, None], shape)


Features = Tensor | SparseMatrix | SparseBatch
