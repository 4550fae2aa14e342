"""Gets runs: from the store where it has them, and from the engine where it does not."""

import subprocess
from collections import defaultdict
from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from gsbench.core.errors import InputError
from gsbench.core.private import without_absolute_paths
from gsbench.data.sources import DataFinder
from gsbench.engine.chunks import Chunk, cut
from gsbench.engine.devices import choose_devices, gpu_pays
from gsbench.engine.first_steps import first_steps
from gsbench.engine.identity import family, run_ids
from gsbench.engine.options import Options, Progress
from gsbench.engine.referee import Referee
from gsbench.engine.runner import Job, Result
from gsbench.engine.workers import Pool, run_locally
from gsbench.loading.registry import Component
from gsbench.planning.plan import Plan, require_batches_fit
from gsbench.planning.specs import OptimizerSpec, Task
from gsbench.results.collection import Results, members_of
from gsbench.results.inputs import agree
from gsbench.results.manifest import Manifest, Member
from gsbench.results.record import Run, decode_runs, parse_document
from gsbench.results.store import Store
from gsbench.results.target import Target
from gsbench.results.versions import with_versions_apart

_RUNS_PER_TUNED_SEED = 20


class Interrupted(KeyboardInterrupt):
    """Carries the runs that had finished."""

    def __init__(self, results: Results) -> None:
        self.results = results


@dataclass(frozen=True)
class Request:
    """Every setting on every seed."""

    task: Task
    settings: Sequence[OptimizerSpec]
    seeds: Sequence[int]
    target: Target | None = None
    protocol: str = "recipe"
    tuning: str = ""
    study: int = 0
    held: dict[str, Any] | None = None
    criterion: str = ""
    referee: Referee | None = None

    @cached_property
    def families(self) -> list[str]:
        known = {setting.component: setting for setting in self.settings}
        everyone, names = list(dict.fromkeys([*self.task.optimizers, *known])), {}
        for component, setting in known.items():
            copies = [other for other in everyone if (other.name, other.code) == (component.name, component.code)]
            names[component] = family(self.task, setting, copies.index(component))
        return [names[setting.component] for setting in self.settings]

    @cached_property
    def ids(self) -> list[list[str]]:
        """By setting and seed."""
        keys = list(map(str, self.seeds))
        if self.referee:
            keys = [f"{key} {self.referee.key}" for key in keys]
        return [run_ids(name, setting, keys) for name, setting in zip(self.families, self.settings, strict=True)]

    def chunks(self) -> list[Chunk]:
        require_batches_fit(self.task, self.settings)
        by_family: dict[str, dict[str, int]] = defaultdict(dict)
        for index, setting in enumerate(self.settings):
            by_family[self.families[index]].setdefault(setting.key, index)
        chunks: list[Chunk] = []
        for name, places in by_family.items():
            settings, ids = ([self.settings[i] for i in places.values()], [self.ids[i] for i in places.values()])
            chunks += cut(Chunk(self.task, name, settings, self.seeds, ids, self.target, self.referee))
        return chunks


class Session:
    def __init__(self, options: Options, progress: Progress | None = None) -> None:
        if any(path.is_file() for path in (options.out, *options.out.parents)):
            raise InputError(f"--out {options.out}: a file is in the way. Name a folder.")
        self.options, self.progress, self.store = options, progress or Progress(), Store(options.out)
        self._devices = choose_devices(options.device, remote=options.scheduler is not None)
        self.workers = Pool()
        self.computed = 0
        self.failed_trials: list[Run] = []
        """Failed runs that belong to no experiment, which would otherwise go unseen."""
        self._renewed: set[str] = set()
        self._current: dict[tuple[Path, Component], bool] = {}
        self._first_steps: dict[tuple[str, str], list[float]] = {}
        self._contents: dict[Path, set[str]] = {}
        """The runs in each file that was read or written, so that tuning's rounds do not read them all again."""

    def task(self, plan: Plan, tuned: bool = False) -> Task:
        """Finds the data and picks the kind of device. Tuning makes many more runs than the recipe lists."""
        finder = DataFinder(self.options.data_dir, self.options.offline or self.options.dry_run)
        task = plan.task(finder, self._devices[0].partition(":")[0])
        if self.options.device != "auto" or task.device == "cpu":
            return task
        each = len(plan.recipe.seeds) * (_RUNS_PER_TUNED_SEED if tuned else 1)
        runs = [(entry.count() * each, entry.is_native) for entry in plan.entries]
        return task if gpu_pays(task, plan.usual_batch_size(), runs) else replace(task, device="cpu")

    def devices(self, task: Task) -> list[str]:
        return ["cpu"] if task.device == "cpu" else self._devices

    @cached_property
    def _git_commit(self) -> str | None:
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        try:
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        except (OSError, subprocess.CalledProcessError):
            return None

    def _first_steps_of(self, chunk: Chunk) -> dict[str, list[float]]:
        """By the key of each of its settings."""
        new = [setting for setting in chunk.settings if (chunk.family, setting.key) not in self._first_steps]
        for setting, found in zip(new, first_steps(chunk.task, new), strict=True):
            self._first_steps[chunk.family, setting.key] = found
        return {setting.key: self._first_steps[chunk.family, setting.key] for setting in chunk.settings}

    def _is_current(self, run: Run, path: Path, request: Request, place: int) -> bool:
        """Whether the plug-ins of the setting at `place` read and do what they did for this stored run."""
        if not run.plugins:
            return True
        setting, name = request.settings[place], request.families[place]
        if (name, setting.key) not in self._first_steps:
            alike = [other for other, own in zip(request.settings, request.families, strict=True) if own == name]
            self._first_steps_of(Chunk(request.task, name, alike, (), ()))
        if (path, setting.component) not in self._current:  # The runs of one file have read the same.
            self._current[path, setting.component] = request.task.plugins(setting).are_unchanged(run.plugins)
        return self._current[path, setting.component] and agree(run.first_steps, self._first_steps[name, setting.key])

    def _outdated(self, request: Request) -> set[str]:
        """The files whose runs have the request's ids, but no longer stand for it."""
        if not any(request.task.plugins(setting).members for setting in request.settings):
            return set()
        places = {id_: place for place, row in enumerate(request.ids) for id_ in row}
        found = self.store.find(self.store.files_of(request.families), places, ())
        return {path.name for run, path in found if not self._is_current(run, path, request, places[run.id])}

    def stored(self, requests: Sequence[Request], columns: Collection[str] | None) -> dict[str, tuple[Run, Path]]:
        wanted = {id_: (request, place) for request in requests for place, row in enumerate(request.ids) for id_ in row}
        ids = wanted.keys() & self._renewed if self.options.force else set(wanted)
        found: dict[str, tuple[Run, Path]] = {}
        for path in self.store.files_of(name for request in requests for name in request.families) if ids else ():
            if path not in self._contents or not ids.isdisjoint(self._contents[path]):
                runs = self.store.read(path, columns)
                self._contents[path] = {run.id for run in runs}
                usable = (run for run in runs if run.id in ids and run.status != "failed")
                found |= {run.id: (run, path) for run in usable if self._is_current(run, path, *wanted[run.id])}
        return found

    def _finished(self, jobs: Sequence[Job]) -> Generator[tuple[Job, bytes], None, None]:
        """A job that cannot run as it is comes back in parts, which run in a further round."""
        while jobs:
            parts: list[Job] = []
            with closing(self._results(jobs)) as results:
                for job, result in results:
                    if isinstance(result, bytes):
                        yield job, result
                    else:
                        job.discard_checkpoint()
                        parts += [replace(job, chunk=chunk) for chunk in result]
            jobs = parts

    def _results(self, jobs: Sequence[Job]) -> Generator[tuple[Job, Result], None, None]:
        devices = self.devices(jobs[0].chunk.task)
        if self.options.scheduler is None:
            yield from run_locally(jobs, devices, self.options.jobs, self.progress.working, self.workers)
            return
        try:
            from gsbench.engine.cluster import run_on_cluster
        except ImportError:
            raise InputError('--scheduler needs Dask: pip install "dask[distributed]".') from None
        yield from run_on_cluster(jobs, devices[0], self.options.scheduler)

    def _missing(self, requests: Sequence[Request], found: Collection[str]) -> list[Chunk]:
        covered, missing = set(found), list[Chunk]()
        for chunk in (chunk for request in requests for chunk in request.chunks()):
            missing += chunk.without(covered)
            covered.update(id_ for row in chunk.ids for id_ in row)
        # Neighbours on the same seeds share their instance.
        return sorted(missing, key=lambda chunk: tuple(chunk.seeds))

    def fill(
        self,
        requests: Sequence[Request],
        found: dict[str, tuple[Run, Path]],
        columns: Collection[str] | None,
        title: str,
    ) -> None:
        """Puts each run of the requests in `found` with its file, as soon as that file is safe."""
        found |= self.stored(requests, columns)
        checkpoints, missing = self.store.root / "checkpoints", self._missing(requests, found)
        jobs = [
            Job(chunk, self._git_commit, checkpoints, self.options.checkpoint_every, self._first_steps_of(chunk))
            for chunk in missing
        ]
        if not jobs:
            return
        if self.options.force:
            for job in jobs:
                job.discard_checkpoint()
        with self.progress.stage(title, sum(chunk.runs for chunk in missing)), closing(self._finished(jobs)) as done:
            for job, content in done:
                path = self.store.add(job.chunk.family, content)
                job.discard_checkpoint()
                self._current[path, job.chunk.settings[0].component] = True
                runs = decode_runs(parse_document(content, path), columns)
                found |= {run.id: (run, path) for run in runs}
                self._contents[path] = {run.id for run in runs}
                self._renewed |= self._contents[path]
                self.computed += len(runs)
                self.progress.finished(job)

    def runs(self, requests: Sequence[Request], title: str) -> list[list[list[Run]]]:
        """By request, setting and seed, outside any experiment. The requests share the workers."""
        found: dict[str, tuple[Run, Path]] = {}
        self.fill(requests, found, {metric for request in requests for metric in request.task.metrics}, title)
        results = [[[found[id_][0] for id_ in row] for row in request.ids] for request in requests]
        self.failed_trials += [run for rows in results for row in rows for run in row if run.status == "failed"]
        return results

    def experiment(self, manifest: Manifest, requests: Sequence[Request]) -> Results:
        """The manifest is stored first, so that whatever finishes can be reported."""
        found: dict[str, tuple[Run, Path]] = {}
        for request in requests:
            require_batches_fit(request.task, request.settings)
            rows = zip(request.settings, request.ids, strict=True)
            origin = request.tuning, request.study, request.held, request.criterion
            manifest.members += [Member(s.label, request.protocol, request.target, ids, *origin) for s, ids in rows]
            manifest.families = sorted({*manifest.families, *request.families})
            manifest.outdated = sorted({*manifest.outdated, *self._outdated(request)})
            manifest.notes = list(dict.fromkeys([*manifest.notes, *request.task.shape.notes]))

        def results() -> Results:
            runs = members_of(manifest, {id_: run for id_, (run, _) in found.items()})
            return Results(with_versions_apart(runs), [manifest])

        manifest.recipe = without_absolute_paths(manifest.recipe)
        self.store.save(manifest)
        try:
            targeted = {request.target.metric for request in requests if request.target}
            for _, alike in groupby(requests, key=lambda request: request.task.problem.key):
                self.fill(list(alike), found, None if self.options.whole_curves else targeted, manifest.name)
        except KeyboardInterrupt:
            raise Interrupted(results()) from None
        manifest.files = sorted({path.name for _, path in found.values()})
        self.store.save(manifest)
        return results()
