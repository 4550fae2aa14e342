"""The settings and loading shared by problems on a table."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import field_validator, model_validator

from gsbench.core.errors import InputError
from gsbench.core.problem import Data, Problem
from gsbench.core.settings import Count, Share
from gsbench.data.table import Table, read_libsvm, read_npz, standardized, synthetic_table
from gsbench.problems.splits import held_out


class TableProblem(Problem):
    data: Literal["synthetic"] | Path
    target: str | None = None
    categorical: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    validation: Share = 0.0
    rows: Count = 2000
    features: Count = 30

    @field_validator("categorical", "drop", mode="before")
    @classmethod
    def _one_or_several(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names

    @model_validator(mode="after")
    def _keys_suit_the_data(self) -> Self:
        if unused := sorted(self._unused_keys & self.model_fields_set):
            raise ValueError(f"{', '.join(unused)} would have no effect on this data; remove it")
        if self.data == "synthetic" and self.rows < 2:
            raise ValueError("a table needs at least two rows")
        return self

    @property
    def _unused_keys(self) -> set[str]:
        if self.data == "synthetic":
            return {"target", "categorical", "drop"}
        return {"rows", "features"} | (set() if self.target else {"categorical", "drop"})

    def resolved(self) -> dict[str, Any]:
        return {key: value for key, value in super().resolved().items() if key not in self._unused_keys}

    def prepare_targets(self, table: Table) -> Table:
        """For regression: numbers, standardized if the features were."""
        if table.targets.dtype.kind != "f":
            raise InputError(f"{self.data}: the target '{self.target}' is text, but regression needs numbers.")
        if not table.targets.std():
            raise InputError(f"{self.data}: the target is constant, so there is nothing to fit.")
        return table._replace(targets=standardized(table.targets)) if self.target else table

    def _read_table(self) -> Table:
        assert isinstance(self.data, Path)
        if self.data.suffix == ".npz":
            return self.prepare_targets(read_npz(self.data))
        if self.target is None:
            return self.prepare_targets(read_libsvm(self.data))
        from gsbench.data.columns import read_delimited

        return self.prepare_targets(read_delimited(self.data, self.target, self.categorical, self.drop))

    def synthetic(self, rng: np.random.Generator) -> Table:
        return synthetic_table(rng, self.rows, self.features)

    def start(self, rng: np.random.Generator, features: int) -> np.ndarray:
        return rng.standard_normal(features)

    def _split(self, table: Table) -> Data:
        train, validation = held_out((table.features, table.targets), self.validation)
        return Data(train, validation=validation, notes=table.notes)

    @cached_property
    def _file_data(self) -> Data:
        """Split once, so that all seeds hold one copy."""
        data = self._split(self._read_table())
        return replace(data, notes=tuple(f"{Path(self.data).name}: {note}" for note in data.notes))

    def build(self, rng: np.random.Generator) -> Data:
        data = self._split(self.synthetic(rng)) if self.data == "synthetic" else self._file_data
        return replace(data, start=self.start(rng, data.train[0].shape[1]))

    @property
    def generated_values(self) -> int:
        return 2 * self.rows * self.features if self.data == "synthetic" else 0
