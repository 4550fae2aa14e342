"""What an experiment or the tuner asks of the engine."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from gsbench.engine.chunks import Chunk, cut
from gsbench.engine.identity import family, run_ids
from gsbench.engine.pruner import Pruner
from gsbench.recipe.plan import require_batches_fit
from gsbench.recipe.specs import OptimizerSpec, RunSetup
from gsbench.results.record import Membership


@dataclass
class Request(Membership):
    """Every setting on every seed."""

    setup: RunSetup
    settings: Sequence[OptimizerSpec]
    seeds: Sequence[int]
    pruner: Pruner | None = None

    @cached_property
    def families(self) -> list[str]:
        known = {setting.class_ref: setting for setting in self.settings}
        everyone = list(dict.fromkeys([*self.setup.optimizers, *known]))
        names = {}
        for class_ref, setting in known.items():
            copies = [other for other in everyone if (other.name, other.code) == (class_ref.name, class_ref.code)]
            names[class_ref] = family(self.setup, setting, copies.index(class_ref))
        return [names[setting.class_ref] for setting in self.settings]

    @cached_property
    def ids(self) -> list[list[str]]:
        """By setting and seed."""
        keys = list(map(str, self.seeds))
        if self.pruner:
            keys = [f"{key} {self.pruner.key}" for key in keys]
        return [run_ids(name, setting, keys) for name, setting in zip(self.families, self.settings, strict=True)]

    def chunks(self) -> list[Chunk]:
        require_batches_fit(self.setup, self.settings)
        by_family: dict[str, dict[str, int]] = defaultdict(dict)
        for index, setting in enumerate(self.settings):
            by_family[self.families[index]].setdefault(setting.key, index)
        chunks: list[Chunk] = []
        for name, places in by_family.items():
            settings = [self.settings[i] for i in places.values()]
            ids = [self.ids[i] for i in places.values()]
            chunks += cut(Chunk(self.setup, name, settings, self.seeds, ids, self.target, self.pruner))
        return chunks
