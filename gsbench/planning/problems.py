"""From a recipe's `problem` block to a problem with its data found, hashed and checked."""

from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch

from gsbench.core.digest import digest_path
from gsbench.core.effort import Effort
from gsbench.core.errors import InputError
from gsbench.core.memory import require_memory
from gsbench.core.problem import Placement, Problem
from gsbench.core.settings import field_types
from gsbench.data.sources import DataFinder
from gsbench.planning.grid import resolve_block
from gsbench.planning.specs import ProblemSpec, Shape
from gsbench.recipe.document import Block
from gsbench.recipe.messages import complaint, validated
from gsbench.recipe.overlay import named_block

_KEPT = 2
# A problem holds its parsed files, so each process builds it once.
_built: OrderedDict[str, Problem] = OrderedDict()


def _problem_block(recipe: Block) -> Block:
    block = named_block(recipe["problem"], recipe.origin_of("problem"))
    if not isinstance(block, Block):
        raise complaint(recipe, "problem", "", "must be a name, or a mapping such as {name: phase_retrieval}")
    return block


def _values(cls: type[Problem], block: Block) -> dict[str, Any]:
    given = {key: value for key, value in block.without("name").items() if value is not None}
    for key, value in given.items():
        if isinstance(value, list) and key in cls.model_fields and not field_types(cls, key) & {tuple, list}:
            raise complaint(block, key, "problem", "takes one value; only optimizers' settings form grids")
    return given


def check_problem(recipe: Block) -> None:
    """Validate the settings without touching any data."""
    block = _problem_block(recipe)
    cls = resolve_block("problems", block, "problem")[1]
    problem = validated(cls, _values(cls, block), block, "problem", ("name",))
    require_memory(12 * problem.generated_values, f"{block.origin.place}: a problem of this size")


def data_references(recipe: Block) -> dict[str, tuple[str, Path]]:
    """Each setting that names data: what it says, and the folder that this is relative to."""
    block = _problem_block(recipe)
    cls = resolve_block("problems", block, "problem")[1]
    values = _values(cls, block)
    params = validated(cls, values, block, "problem").resolved()
    paths = {key: value for key, value in params.items() if isinstance(value, Path)}
    return {key: (str(values.get(key, path)), block.origin_of(key).folder) for key, path in paths.items()}


def specify_problem(recipe: Block, finder: DataFinder) -> ProblemSpec:
    block = _problem_block(recipe)
    component, cls = resolve_block("problems", block, "problem")
    params = validated(cls, _values(cls, block), block, "problem").resolved()
    hashes = {}
    for key, (reference, folder) in data_references(recipe).items():
        try:
            params[key] = finder.find(reference, folder)
            hashes[key] = digest_path(params[key])
        except (InputError, OSError) as error:
            kind = type(error) if isinstance(error, InputError) else InputError
            raise kind(str(complaint(block, key, "problem", str(error)))) from None
    return ProblemSpec(component, params, hashes)


def forget_problems() -> None:
    """A plug-in may hold data that it read by itself, and that may have changed since."""
    _built.clear()


def build_problem(spec: ProblemSpec) -> Problem:
    name = f"{spec.component.reference} {spec.key}"
    if name not in _built:
        for key, expected in spec.data.items():
            if digest_path(spec.params[key]) != expected:
                raise InputError(f"{spec.params[key]} changed after the command began. Run it again.")
        _built[name] = spec.component.load().model_validate(spec.params)
        if len(_built) > _KEPT:
            _built.popitem(last=False)
    return _built[name]


def placement_for(device: str, dtype: str, precision: str) -> Placement:
    return Placement(device, getattr(torch, dtype), precision == "bfloat16")


def measure_shape(spec: ProblemSpec, seeds: tuple[int, ...], dtype: str, precision: str) -> Shape:
    """Builds one seed's instance, which also reads and checks the data before any work starts."""
    problem = build_problem(spec)
    for seed in seeds[:3]:
        try:
            built = problem.instance([seed], placement_for("cpu", dtype, precision))
        except InputError:
            raise
        except Exception:
            if not spec.component.code:
                raise
            continue  # The user's own error: each run that meets it fails with their traceback.
        names = tuple(slot.name for slot in built.layout.slots)
        sizes = (built.size, built.dim, built.effort, built.metrics, names, built.bytes_per_seed)
        return Shape(
            *sizes, built.batch_norm, built.notes, problem.optimum, getattr(problem, "evaluated_samples", None)
        )
    return Shape(1, 1, Effort(1), ())
