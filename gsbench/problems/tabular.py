"""The settings and loading shared by problems on a table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import field_validator, model_validator

from gsbench.core.errors import InputError
from gsbench.core.problem import Data, Problem
from gsbench.core.settings import Count, Share
from gsbench.problems.data.libsvm import read_libsvm
from gsbench.problems.data.scaling import standardized_by
from gsbench.problems.data.table import Dataset, read_npz, synthetic_table, with_ones
from gsbench.problems.splits import SplitArrays, held_out

# The settings that say how to read a CSV or TSV file.
_READING = ("categorical", "drop", "decimal", "header", "skip_lines", "keep_lines", "similar_labels", "missing_labels")


class TableProblem(Problem):
    classifies: ClassVar[bool] = False
    """Whether the targets are labels."""

    data: Literal["synthetic"] | Path
    target: str | None = None
    categorical: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    decimal: Literal["point", "comma"] | None = None
    header: Count | Literal["none"] | None = None
    skip_lines: tuple[Count, ...] | None = None
    keep_lines: tuple[Count, ...] | None = None
    similar_labels: Literal["merge", "keep"] | None = None
    missing_labels: tuple[str, ...] | None = None
    intercept: bool | None = None
    validation: Share = 0.0
    rows: Count = 2000
    features: Count = 30

    @field_validator("categorical", "drop", "skip_lines", "keep_lines", "missing_labels", mode="before")
    @classmethod
    def _one_or_several(cls, names: Any) -> Any:
        if names is None:
            return None
        return [str(name) for name in names] if isinstance(names, list | tuple) else [str(names)]

    @field_validator("target", mode="before")
    @classmethod
    def _a_number_names_a_column_too(cls, name: Any) -> Any:
        return str(name) if type(name) is int else name

    @model_validator(mode="after")
    def _keys_suit_the_data(self) -> Self:
        unused = sorted(self._unused_keys & self.model_fields_set)
        if unused:
            raise ValueError(f"{', '.join(unused)} would have no effect on this data; remove it")
        if self.data == "synthetic" and self.rows < 2:
            raise ValueError("a table needs at least two rows")
        return self

    @property
    def _unused_keys(self) -> set[str]:
        if self.data == "synthetic":
            return {"target", *_READING}
        return {"rows", "features"} | (set() if self.target else set(_READING))

    def resolved(self) -> dict[str, Any]:
        settings = {key: value for key, value in super().resolved().items() if key not in self._unused_keys}
        settings.pop("intercept", None)
        return settings | {"intercept": self.has_intercept} if self.has_intercept or self._is_delimited else settings

    @property
    def has_intercept(self) -> bool:
        """Whether the last feature is a column of ones. Other formats than CSV are by custom fitted without."""
        return self._is_delimited if self.intercept is None else self.intercept

    def prepare_targets(self, table: Dataset) -> Dataset:
        """Checks a file's targets, and turns them into the numbers that the loss takes."""
        if table.targets.dtype.kind != "f":
            raise InputError(f"{self.data}: the target '{self.target}' is text, but regression needs numbers.")
        if table.targets.min() == table.targets.max():
            raise InputError(f"{self.data}: the target is constant, so there is nothing to fit.")
        return table

    @property
    def _is_delimited(self) -> bool:
        return isinstance(self.data, Path) and self.target is not None and self.data.suffix.lower() != ".npz"

    def _read_table(self, path: Path) -> Dataset:
        if path.suffix.lower() == ".npz":
            return read_npz(path)
        if self.target is None:
            return read_libsvm(path)
        from gsbench.problems.data.columns import read_delimited

        reading = self.model_dump(include=set(_READING), exclude_none=True)
        return read_delimited(path, self.target, self.classifies, **reading)

    def synthetic(self, rng: np.random.Generator) -> Dataset:
        return synthetic_table(rng, self.rows, self.features)

    def outputs(self, data: Data) -> tuple[int, ...]:
        """The shape of one row's prediction."""
        return ()

    def start(self, rng: np.random.Generator, data: Data) -> np.ndarray:
        """N(0, 1) weights, and an intercept of 0."""
        outputs = self.outputs(data)
        intercepts = int(self.has_intercept)
        weights = rng.standard_normal((*outputs, data.train[0].shape[1] - intercepts))
        return np.concatenate([weights, np.zeros((*outputs, intercepts))], -1)

    def as_data(self, splits: Sequence[SplitArrays], notes: Sequence[str] = ()) -> Data:
        """The training split and any validation split, with the intercept's column."""
        train, *others = ((with_ones(x) if self.has_intercept else x, y) for x, y in splits)
        return Data(train, validation=others[0] if others else (), notes=tuple(notes))

    def _split(self, table: Dataset) -> Data:
        splits = [split for split in held_out((table.features, table.targets), self.validation) if split]
        if not self._is_delimited:
            return self.as_data(splits, table.notes)
        features = standardized_by(*(x for x, _ in splits))
        targets = [y for _, y in splits]
        if not self.classifies:
            targets = [y[:, 0] for y in standardized_by(*(y[:, None] for y in targets))]
        notes = list(table.notes)
        count = features[0].shape[1]
        unvaried = table.features.shape[1] - count
        if unvaried:
            notes.append(f"{unvaried} of the features dropped, because they are constant in the training rows")
        notes.append(f"{len(table.targets)} rows and {count} features, standardized")
        if self.has_intercept:
            notes[-1] += ", with an intercept"
        return self.as_data(list(zip(features, targets, strict=True)), notes)

    @cached_property
    def _file_data(self) -> Data:
        """Split once, so that all seeds hold one copy."""
        path = Path(self.data)
        data = self._split(self.prepare_targets(self._read_table(path)))
        return replace(data, notes=tuple(f"{path.name}: {note}" for note in data.notes))

    def build(self, rng: np.random.Generator) -> Data:
        data = self._split(self.synthetic(rng)) if self.data == "synthetic" else self._file_data
        return replace(data, start=self.start(rng, data))

    @property
    def generated_values(self) -> int:
        return 2 * self.rows * self.features if self.data == "synthetic" else 0
