"""A recipe, read and validated, and the runs that it asks for."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from gsbench.core.errors import InputError, suggest
from gsbench.core.memory import require_memory
from gsbench.core.oracle import BatchSize
from gsbench.core.rule import Rule
from gsbench.core.settings import Settings
from gsbench.data.sources import DataFinder
from gsbench.planning.grid import ARGUMENT, Entry
from gsbench.planning.limits import MOST_STEPS, require_budget_ends
from gsbench.planning.problems import check_problem, declared_paths, declared_state, measure_shape, specify_problem
from gsbench.planning.specs import OptimizerSpec, Shape, Task
from gsbench.recipe.catalog import find_recipe
from gsbench.recipe.document import Block, Origin, from_python, read_document
from gsbench.recipe.messages import complaint, validated
from gsbench.recipe.overlay import addressed, entries_of, extended, label_of, named_block, with_override
from gsbench.recipe.schema import MOST_RUNS, Recipe
from gsbench.results.target import Target

RecipeSource = str | Path | Mapping[str, Any]


class _WarmSteps(Settings):
    steps: Annotated[int, Field(ge=1, le=MOST_STEPS)]


class _BatchSize(Settings):
    batch_size: BatchSize


@dataclass(frozen=True)
class Plan:
    name: str
    document: Block
    recipe: Recipe
    entries: list[Entry]

    @property
    def target(self) -> Target | None:
        return Target(self.recipe.target.metric, self.recipe.target.value) if self.recipe.target else None

    @property
    def depends_on(self) -> tuple[Path, ...]:
        return declared_paths(self.document, self.recipe.depends_on)

    def require_within_limit(self, runs: int) -> None:
        if runs > MOST_RUNS:
            text = f"asks for {runs:,} runs, and the limit is {MOST_RUNS:,}. Use fewer settings or seeds"
            raise complaint(self.document, "optimizers", "", text)

    def require_optimizers(self) -> None:
        if not self.entries:
            raise complaint(self.document, "optimizers", "", "is missing; add `- {name: sgd, lr: 0.1}` under it")

    def settings(self, entries: Iterable[Entry] | None = None, batch_norm: bool = False) -> list[OptimizerSpec]:
        """The grids expanded. A setting listed twice under one label counts once."""
        entries = self.entries if entries is None else list(entries)
        self.require_within_limit(sum(entry.count() for entry in entries) * len(self.recipe.seeds))
        settings = (entry.setting(values, batch_norm) for entry in entries for values in entry.combinations())
        return list({(setting.label, setting.key): setting for setting in settings}.values())

    def labels(self, address: str) -> list[str]:
        return [self.entries[index].label for index in addressed([entry.block for entry in self.entries], address)]

    def usual_batch_size(self) -> BatchSize:
        size = _usual_batch_size([entry.block for entry in self.entries]) or Rule.model_fields["batch_size"].default
        return validated(_BatchSize, {"batch_size": size}, self.document, "optimizers").batch_size

    def warm_start(self) -> tuple[OptimizerSpec | None, int]:
        block = named_block(self.document.get("warm_start"), self.document.origin_of("warm_start"))
        if block is None:
            return None, 0
        if not isinstance(block, Block):
            raise complaint(self.document, "warm_start", "", "must be a mapping: {name: gd, lr: 0.1, steps: 5}")
        steps = validated(_WarmSteps, {key: block[key] for key in block.keys() & {"steps"}}, block, "warm_start")
        entry = Entry.read(block.without("steps"), "warm_start")
        if entry.count() > 1 or not entry.is_native:
            raise complaint(block, "", "warm_start", "takes one setting of a native rule, with no grid")
        return entry.setting(next(entry.combinations())), steps.steps

    def _metrics(self, shape: Shape) -> tuple[str, ...]:
        targeted = [self.recipe.target.metric] if self.recipe.target else []
        for key, names in (("metrics", self.recipe.metrics or ()), ("target", targeted)):
            for name in names:
                if shape.metrics and name not in shape.metrics:
                    text = f"this problem has no metric '{name}'. {suggest(name, shape.metrics)}"
                    raise complaint(self.document, key, "", text)
        chosen = shape.metrics if self.recipe.metrics is None else self.recipe.metrics
        return ("objective", *sorted({*chosen, *targeted} - {"objective"}))

    def task(self, finder: DataFinder, device: str) -> Task:
        """Finds and reads the data."""
        recipe = self.recipe
        problem = specify_problem(self.document, finder)
        depends_on = self.depends_on
        depends_on_state = declared_state(depends_on)
        with replace(problem.plugins, declared=[*problem.plugins.declared, *depends_on]).running():
            shape = measure_shape(problem, recipe.seeds, recipe.dtype, recipe.precision)
        require_budget_ends(self.document, recipe.budget, self.entries, shape.size)
        for entry in self.entries if shape.parameters else ():
            entry.require_groups_match(shape.parameters)
        if recipe.precision == "bfloat16" and shape.metrics and not shape.effort.overhead:
            raise complaint(self.document, "precision", "", "bfloat16 is for networks only; remove it")
        return Task(
            problem,
            shape,
            *self.warm_start(),
            unit=recipe.budget.unit,
            budget=recipe.budget.amount,
            evaluations=recipe.evaluations,
            metrics=self._metrics(shape),
            dtype=recipe.dtype,
            precision=recipe.precision,
            sampling=recipe.sampling,
            diverged_above=recipe.diverged_above,
            timed=recipe.timed or recipe.budget.unit == "seconds",
            threads=recipe.threads,
            device=device,
            optimizers=tuple(dict.fromkeys(entry.component for entry in self.entries)),
            replay=recipe.replay,
            depends_on=depends_on,
            depends_on_state=depends_on_state,
        )


def largest_batch(setting: OptimizerSpec, shape: Shape) -> int:
    settings = [*setting.params.items(), *setting.params.get("grad_clip", {}).items()]
    sizes = [value for key, value in settings if key.endswith("batch_size")]
    return max(shape.size if size == "full" else int(size) for size in sizes)


def require_batches_fit(task: Task, settings: Sequence[OptimizerSpec]) -> None:
    bytes_per_sample = max(
        task.shape.bytes_per_seed / task.shape.size, 8 * (task.shape.effort.activations or task.shape.effort.work)
    )
    for setting in settings:
        size = largest_batch(setting, task.shape)
        if size > task.shape.size:
            require_memory(size * bytes_per_sample, f"{setting.label}: a batch of {size:,}")


def _usual_batch_size(entries: Sequence[Block]) -> Any:
    sizes = Counter(size for entry in entries if isinstance(size := entry.get("batch_size"), str | int))
    return sizes.most_common(1)[0][0] if sizes else None


def _with_named(document: Block, names: Sequence[str]) -> Block:
    """Adds the named optimizers that the recipe lacks, at its usual batch size, and under a schedule that all share."""
    entries = entries_of(document)
    size, schedules = _usual_batch_size(entries), [entry.get("schedule") for entry in entries]
    for name in names:
        if not addressed(entries, name):
            added = named_block(name, Origin(f"{ARGUMENT} {name}", Path.cwd()))
            if label_of(added) in map(label_of, entries):
                added["label"] = os.path.relpath(name) if Path(name).is_absolute() else name
            try:
                rule = Entry.read(added).rule
            except InputError as error:
                labels = ", ".join(dict.fromkeys(map(label_of, entries)))
                raise InputError(
                    f"{error} The recipe's labels are: {labels}." if "unknown" in str(error) else str(error)
                ) from None
            if size is not None and rule.model_fields["batch_size"].default != "full":
                added["batch_size"] = size
            if schedules and schedules[0] and schedules.count(schedules[0]) == len(schedules):
                added["schedule"] = schedules[0]
            entries.append(added)
    result = document.without()
    result["optimizers"] = entries
    return result


def read_recipe(source: RecipeSource) -> tuple[str, Block]:
    """A recipe's name, and its keys with what it extends folded in."""
    if not isinstance(source, Mapping):
        path = find_recipe(str(source))
        return path.stem, extended(read_document(path), (path.resolve(),))
    name = Path(str(source.get("extends") or "recipe")).stem
    return name, extended(from_python(source, Origin("recipe", Path.cwd())))


def load_plan(source: RecipeSource, overrides: Sequence[str] = (), also: Sequence[str] = ()) -> Plan:
    name, document = read_recipe(source)
    document = _with_named(document, also) if also else document
    for assignment in overrides:
        document = with_override(document, assignment)
    given = {key: value for key, value in document.items() if value is not None}
    recipe = validated(Recipe, given, document, "", ("extends", "only"))
    check_problem(document)
    plan = Plan(name, document, recipe, [Entry.read(block) for block in entries_of(document)])
    plan.warm_start()
    return plan
