"""Decides which stored runs may stand in for new ones.

Reuse is what lets a command resume, and a second comparison cost only its new method. It must never change an answer.
A built-in run is settled by its id. A plug-in's run must also have read what the plug-in would read now, and have
taken the first steps that it takes now. A run that failed is never reused.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

from gsbench.engine.chunks import Chunk
from gsbench.engine.first_steps import first_steps
from gsbench.engine.request import Request
from gsbench.plugins.registry import ClassRef
from gsbench.results.inputs import agree
from gsbench.results.record import Run
from gsbench.results.store import Store

# Runs with their files, by id.
FoundRuns = dict[str, tuple[Run, Path]]


class ReusableRuns:
    """With `force`, only the runs that this command has computed count."""

    def __init__(self, store: Store, force: bool) -> None:
        self._store, self._force = store, force
        self._renewed: set[str] = set()
        self._current: dict[tuple[Path, ClassRef], bool] = {}
        self._first_steps: dict[tuple[str, str], list[float]] = {}
        self._contents: dict[Path, set[str]] = {}
        """The runs in each file that was read or written, so that tuning's rounds do not read them all again."""

    def first_steps_of(self, chunk: Chunk) -> dict[str, list[float]]:
        """By the key of each of its settings."""
        settings = [setting for block in chunk.blocks for setting in block.settings]
        new = [setting for setting in settings if (chunk.family, setting.key) not in self._first_steps]
        for setting, found in zip(new, first_steps(chunk.setup, new), strict=True):
            self._first_steps[chunk.family, setting.key] = found
        return {setting.key: self._first_steps[chunk.family, setting.key] for setting in settings}

    def _is_current(self, run: Run, path: Path, request: Request, place: int) -> bool:
        """Whether the plug-ins of the setting at `place` read and do what they did for this stored run."""
        if not run.plugins:
            return True
        setting = request.settings[place]
        name = request.families[place]
        if (name, setting.key) not in self._first_steps:
            alike = [other for other, own in zip(request.settings, request.families, strict=True) if own == name]
            self.first_steps_of(Chunk(request.setup, name, alike, (), ()))
        if (path, setting.class_ref) not in self._current:  # The runs of one file have read the same.
            self._current[path, setting.class_ref] = request.setup.plugins(setting).are_unchanged(run.plugins)
        return self._current[path, setting.class_ref] and agree(run.first_steps, self._first_steps[name, setting.key])

    def outdated(self, request: Request) -> set[str]:
        """The files whose runs have the request's ids, but no longer stand for it."""
        if not any(request.setup.plugins(setting).members for setting in request.settings):
            return set()
        places = {id_: place for place, row in enumerate(request.ids) for id_ in row}
        found = self._store.find(self._store.files_of(request.families), places, ())
        return {path.name for run, path in found if not self._is_current(run, path, request, places[run.id])}

    def find(self, requests: Sequence[Request], columns: Collection[str] | None) -> FoundRuns:
        wanted = {id_: (request, place) for request in requests for place, row in enumerate(request.ids) for id_ in row}
        ids = wanted.keys() & self._renewed if self._force else set(wanted)
        found: FoundRuns = {}
        for path in self._store.files_of(name for request in requests for name in request.families) if ids else ():
            if path not in self._contents or not ids.isdisjoint(self._contents[path]):
                runs = self._store.read(path, columns)
                self._contents[path] = {run.id for run in runs}
                usable = (run for run in runs if run.id in ids and run.status != "failed")
                found |= {run.id: (run, path) for run in usable if self._is_current(run, path, *wanted[run.id])}
        return found

    def add(self, chunk: Chunk, path: Path, runs: Sequence[Run]) -> None:
        """Notes the file that has just been written for `chunk`."""
        self._current[path, chunk.settings[0].class_ref] = True
        self._contents[path] = {run.id for run in runs}
        self._renewed |= self._contents[path]
