"""Runs gathered from folders and files, each counted once."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gsbench.core.digest import digest
from gsbench.core.errors import InputError
from gsbench.results.manifest import Findings, Manifest
from gsbench.results.migration import migrated_experiment
from gsbench.results.record import Run, decode_runs, parse_document
from gsbench.results.store import RUN_FILE, Store, skip
from gsbench.results.validation import UnreadableError, read_as
from gsbench.results.versions import with_versions_apart

log = logging.getLogger("gsbench")


def members_of(manifest: Manifest, found: Mapping[str, Run]) -> list[Run]:
    """The experiment's runs, under its own labels and target."""
    return [
        replace(found[id_], label=member.label, **member.membership())
        for member in manifest.members
        for id_ in member.ids
        if id_ in found
    ]


def _open_experiment(manifest: Manifest, store: Store, columns: Collection[str] | None) -> list[Run]:
    ids = {id_ for member in manifest.members for id_ in member.ids}
    if columns is not None:
        columns = {*columns, *(member.target.metric for member in manifest.members if member.target)}
    named = [store.runs / Path(name).name for name in manifest.files or ()]
    found = {run.id: run for run, _ in store.find(named, ids, columns)}
    missing = ids - found.keys()
    if missing:
        others = [
            path
            for path in store.files_of(manifest.families)
            if path not in named and path.name not in manifest.outdated
        ]
        found |= {run.id: run for run, _ in store.find(others, missing, columns)}
    if len(found) < len(ids):
        log.warning("%s is incomplete: %d of %d runs are stored.", manifest.name, len(found), len(ids))
    return members_of(manifest, found)


def _documents(paths: Iterable[Path]) -> Iterator[tuple[Path, Manifest | list[Run]]]:
    for path in paths:
        try:
            document = parse_document(path.read_bytes(), path)
            if "experiment" in document and not document.get("runs"):
                yield path, read_as(Manifest, migrated_experiment(document["experiment"]), "its experiment")
            else:
                yield path, decode_runs(document)
        except (UnreadableError, OSError) as error:
            skip(path, error)


def _json_files(path: Path) -> list[Path]:
    """Everything in a folder but a store's run files, which hold tuning trials too: its manifests speak for them."""
    if not path.exists():
        raise InputError(f"no file or folder at {path}.")
    if path.is_file():
        return [path]
    files = sorted(path.rglob("*.json"))
    stores = {folder.parent for folder in path.rglob("experiments")}
    return [file for file in files if not (RUN_FILE.fullmatch(file.name) and file.parent.parent in stores)]


def _merged(sources: Sequence[list[Run]]) -> list[Run]:
    """The newest source comes first. A seed of a setting counts once, however often it was run."""
    kept: dict[tuple[Any, ...], Run] = {}
    in_newer_sources: set[tuple[Any, ...]] = set()
    for runs in sources:
        for run in runs:
            if (run.id, run.how_tuned) not in in_newer_sources:  # There it may have another label.
                method = digest(run.optimizer if run.held is None else run.held)
                kept.setdefault((run.context, run.how_tuned, run.label, method, run.seed), run)
        in_newer_sources.update((run.id, run.how_tuned) for run in runs)
    return list(kept.values())


def _gather(
    files: Iterable[Path], columns: Collection[str] | None, only_latest: bool = False
) -> tuple[list[Run], list[Manifest]]:
    experiments, loose = [], []
    for path, content in _documents(dict.fromkeys(files)):
        if isinstance(content, Manifest):
            content.stem = path.stem.replace(".", "_")
            experiments.append((content, Store(path.resolve().parent.parent)))
        else:
            loose.append(content)
    experiments.sort(key=lambda item: item[0].updated, reverse=True)
    if only_latest:
        experiments = experiments[:1]
        loose = []
    opened = [_open_experiment(manifest, store, columns) for manifest, store in experiments]
    return with_versions_apart(_merged(opened + loose)), [manifest for manifest, _ in experiments]


def gather(paths: Sequence[str | Path], columns: Collection[str] | None) -> tuple[list[Run], list[Manifest]]:
    """The runs and experiments in some folders and files."""
    files = [file for path in paths for file in _json_files(Path(path))]
    runs, experiments = _gather(files, columns)
    if not runs and all(manifest.findings == Findings() for manifest in experiments):
        raise InputError(f"no results in {', '.join(map(str, paths))}. Make some with `gsbench run phase`.")
    return runs, experiments


def gather_latest(root: Path, columns: Collection[str] | None) -> tuple[list[Run], list[Manifest]]:
    runs, experiments = _gather(Store(root).experiments.glob("*.json"), columns, only_latest=True)
    if not experiments:
        raise InputError(f"no experiment in {root}. Make one with `gsbench run phase`, or name a folder.")
    return runs, experiments
