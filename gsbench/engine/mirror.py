"""A copy, on a worker's disk, of the files that some jobs need. It keeps their layout, so relative paths still work."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gsbench.core.digest import files_under
from gsbench.core.errors import InputError
from gsbench.engine.chunks import Chunk
from gsbench.engine.runner import Job
from gsbench.loading.registry import Component
from gsbench.loading.state import is_unchanged, place_of
from gsbench.loading.usage import files_used
from gsbench.planning.specs import OptimizerSpec
from gsbench.results.inputs import Input, PluginInputs


def moved(path: Path, root: Path) -> Path:
    return root.joinpath(*path.parts[1:])


@dataclass
class Mirror:
    files: set[Path] = field(default_factory=set)
    listed: set[Path] = field(default_factory=set)
    """Folders that a plug-in lists. Their entries are mirrored by name only, until it opens them."""

    @classmethod
    def for_jobs(cls, jobs: Iterable[Job]) -> "Mirror":
        mirror = cls()
        plugins = [job.plugins for job in jobs]
        for path in {path for own in plugins for path in own.data}:
            mirror.files.update(files_under(path))
        for component in {component for own in plugins for _, component in own.members}:
            places = list(_places(component, component.footprint.files()))
            # A path that is written out in full leads past the mirror, to the worker's own disk.
            absolute = {place for item, place in places if Path(item.name).is_absolute()}
            mirror.files |= files_used(component) - absolute
            mirror.listed |= {place for item, place in places if item.kind == "listing" and item.state} - absolute
        return mirror

    def lacked(self, job: Job, used: Sequence[PluginInputs]) -> bool:
        """Whether a job looked for something that is here but was not mirrored. Later mirrors will hold it."""
        lacked = False
        for (_, component), own in zip(job.plugins.members, used, strict=True):
            root = component.footprint.root
            for item, place in _places(component, own.inputs):
                if Path(item.name).is_absolute() or not place.exists() or is_unchanged(item, root):
                    continue
                if item.kind == "listing":
                    is_new = place.is_dir() and place not in self.listed
                else:
                    is_new = not self.files.issuperset(files_under(place)) and place.is_dir() == (item.kind == "folder")
                if is_new:
                    component.footprint.saw(item.kind, item.name, item.base)
                lacked |= is_new
        return lacked

    def contents(self) -> dict[Path, bytes | None]:
        """Each path's content, which is None for a folder."""
        contents: dict[Path, bytes | None] = dict.fromkeys([Path.cwd(), *self.listed])
        try:
            for folder in self.listed:
                contents |= {entry: None if entry.is_dir() else b"" for entry in folder.iterdir()}
            return contents | {file: file.read_bytes() for file in self.files}
        except OSError as error:
            raise InputError(f"{error.filename} cannot be sent to the cluster: {error.strerror}.") from None


def _places(component: Component, inputs: Iterable[Input]) -> Iterator[tuple[Input, Path]]:
    paths = (item for item in inputs if item.kind in ("file", "folder", "listing"))
    return ((item, place_of(item.name, item.base, component.footprint.root)) for item in paths)


def relocated(job: Job, root: Path) -> Job:
    """The job with its plug-ins and data in the mirror at `root`. Workers keep no checkpoints."""

    def component(original: Component) -> Component:
        if original.file is None:
            return original
        return replace(original, reference=f"{moved(original.file, root)}:{original.reference.rpartition(':')[2]}")

    def setting(original: OptimizerSpec) -> OptimizerSpec:
        params = original.params_naming({other.reference: component(other).reference for other in original.others})
        others = tuple(map(component, original.others))
        return replace(original, component=component(original.component), params=params, others=others)

    task, problem = job.chunk.task, job.chunk.task.problem
    params = problem.params | {key: moved(problem.params[key], root) for key in problem.data}
    problem = replace(problem, component=component(problem.component), params=params)
    task = replace(task, problem=problem, warm_start=task.warm_start and setting(task.warm_start))
    chunk = replace(job.chunk, task=task, settings=list(map(setting, job.chunk.settings)))
    return replace(job, chunk=chunk, checkpoints=None)


def brought_home(part: Chunk, whole: Chunk) -> Chunk:
    """A part that a worker has cut from the relocated `whole`, with the paths of this machine."""
    settings = {id_: setting for setting, row in zip(whole.settings, whole.ids, strict=True) for id_ in row}
    return replace(part, task=whole.task, settings=[settings[row[0]] for row in part.ids])
