"""A copy, on a worker's disk, of the files that some jobs need. It keeps their layout, so relative paths still work."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gsbench.core.digest import files_under
from gsbench.core.errors import InputError
from gsbench.core.private import is_near
from gsbench.engine.chunks import Chunk
from gsbench.engine.runner import Job
from gsbench.plugins.inputs import place_of
from gsbench.plugins.registry import ClassRef
from gsbench.recipe.specs import OptimizerSpec
from gsbench.results.inputs import PluginInputs


def moved(path: Path, root: Path) -> Path:
    return root.joinpath(*path.parts[1:])


def needed_files(jobs: Iterable[Job]) -> dict[Path, bytes]:
    """What the recipes declare, and what their plug-ins have loaded or opened within the project so far."""
    plugins = [job.plugins for job in jobs]
    files = {file for path in {path for own in plugins for path in own.declared} for file in files_under(path)}
    sources: dict[Path, bytes] = {}
    for footprint in {class_ref.footprint for own in plugins for _, class_ref in own.members}:
        sources |= footprint.sources
        for path in map(Path, footprint.opened):
            if path.is_file() and (is_near(path, footprint.root) or is_near(path, Path.cwd())):
                files.add(path)
    try:
        return {file: file.read_bytes() for file in files} | sources
    except OSError as error:
        raise InputError(f"{error.filename} cannot be sent to the cluster: {error.strerror}.") from None


def lacked_files(job: Job, used: Sequence[PluginInputs], sent: dict[Path, bytes]) -> bool:
    """Whether a job looked for a file that is here but was not sent. From now on it is among the needed ones."""
    lacked = []
    for (_, class_ref), own in zip(job.plugins.members, used, strict=True):
        absent = [item for item in own.inputs if item.kind == "file" and item.state is None and item.base != "machine"]
        places = {item: place_of(item, class_ref.footprint.root) for item in absent}
        here = [item for item, place in places.items() if place and place.is_file() and place not in sent]
        lacked.append(replace(own, inputs=here))
    job.plugins.adopt(lacked)
    return any(own.inputs for own in lacked)


def relocated(job: Job, root: Path) -> Job:
    """The job with its plug-ins and data in the mirror at `root`. Workers keep no checkpoints."""

    def class_ref(original: ClassRef) -> ClassRef:
        if original.file is None:
            return replace(original, sources={})
        reference = f"{moved(original.file, root)}:{original.reference.rpartition(':')[2]}"
        return replace(original, reference=reference, sources={})

    def setting(original: OptimizerSpec) -> OptimizerSpec:
        params = original.params_naming({other.reference: class_ref(other).reference for other in original.others})
        others = tuple(map(class_ref, original.others))
        return replace(original, class_ref=class_ref(original.class_ref), params=params, others=others)

    setup, problem = job.chunk.setup, job.chunk.setup.problem
    params = problem.params | {key: moved(problem.params[key], root) for key in problem.data}
    setup = replace(
        setup,
        problem=replace(problem, class_ref=class_ref(problem.class_ref), params=params),
        warm_start=setup.warm_start and setting(setup.warm_start),
        depends_on=tuple(moved(path, root) for path in setup.depends_on),
    )
    first, *below = (replace(own, setup=setup, settings=list(map(setting, own.settings))) for own in job.chunk.blocks)
    return replace(job, chunk=replace(first, below=below), checkpoints=None)


def brought_home(part: Chunk, whole: Chunk) -> Chunk:
    """A part that a worker has cut from the relocated `whole`, with the paths of this machine."""
    settings: dict[str, OptimizerSpec] = {}
    for block in whole.blocks:
        for setting, row in zip(block.settings, block.ids, strict=True):
            settings |= dict.fromkeys(row, setting)
    return replace(part, setup=whole.setup, settings=[settings[row[0]] for row in part.ids])
