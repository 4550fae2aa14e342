"""Runs gathered from folders and files, each counted once."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gsbench.core.digest import digest
from gsbench.core.errors import InputError
from gsbench.results.manifest import Findings, Manifest
from gsbench.results.migration import migrated_experiment
from gsbench.results.record import Run, decode_runs, parse_document
from gsbench.results.shapes import UnreadableError, read_as
from gsbench.results.store import RUN_FILE, Store, skip
from gsbench.results.versions import with_versions_apart

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("gsbench")


@dataclass(frozen=True)
class View:
    """A second look at stored experiments: under another target, say, or between two of their methods."""

    arguments: list[str]
    """Of gsbench, without the results folder."""
    experiments: list[Manifest]


@dataclass(repr=False)
class Results:
    runs: list[Run] = field(default_factory=list)
    experiments: list[Manifest] = field(default_factory=list)
    view: View | None = None

    def describe(self) -> list[dict[str, Any]]:
        """Each run's problem, label, settings and seed, as one flat mapping."""
        return [_description(run) for run in self.runs]

    def to_dataframe(self) -> "pd.DataFrame":
        """One row per point of every curve, with the run's problem, label, settings and seed."""
        import pandas as pd

        lengths = [len(run.curve["step"]) for run in self.runs]
        names = dict.fromkeys(name for run in self.runs for name in run.curve)
        described = pd.DataFrame(self.describe())
        frame = described.loc[described.index.repeat(lengths)].reset_index(drop=True)
        for name in names:
            columns = (run.curve.get(name, np.full(n, np.nan)) for run, n in zip(self.runs, lengths, strict=True))
            frame[name] = np.concatenate(list(columns))
        return frame.astype({name: int for name in ("step", "samples", "gradients") if name in names})


def _description(run: Run) -> dict[str, Any]:
    own = {
        "run": run.id,
        "problem": run.problem["name"],
        "context": run.context[:8],
        "protocol": run.protocol,
        "label": run.label,
        "optimizer": run.optimizer["name"],
        "seed": run.seed,
        "status": run.status,
    }
    taken = {*own, *run.curve}
    return own | {
        f"optimizer_{key}" if key in taken else key: str(value) if isinstance(value, list | dict) else value
        for key, value in run.optimizer.items()
        if key != "name"
    }


def members_of(manifest: Manifest, found: Mapping[str, Run]) -> list[Run]:
    """The experiment's runs, under its own labels and target."""
    return [
        replace(found[id_], **{name: value for name, value in vars(member).items() if name != "ids"})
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
    if missing := ids - found.keys():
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


def _gather(files: Iterable[Path], columns: Collection[str] | None, only_latest: bool = False) -> Results:
    experiments, loose = [], []
    for path, content in _documents(dict.fromkeys(files)):
        if isinstance(content, Manifest):
            experiments.append((content, Store(path.resolve().parent.parent)))
        else:
            loose.append(content)
    experiments.sort(key=lambda item: item[0].updated, reverse=True)
    if only_latest:
        experiments, loose = experiments[:1], []
    opened = [_open_experiment(manifest, store, columns) for manifest, store in experiments]
    return Results(with_versions_apart(_merged(opened + loose)), [manifest for manifest, _ in experiments])


def load(*paths: str | Path, columns: Collection[str] | None = None) -> Results:
    """Every experiment and result file in the given folders and files (default: `results`)."""
    places = [Path(path) for path in paths or ["results"]]
    results = _gather((file for place in places for file in _json_files(place)), columns)
    if not results.runs and all(manifest.findings == Findings() for manifest in results.experiments):
        raise InputError(f"no results in {', '.join(map(str, places))}. Make some with `gsbench run phase`.")
    return results


def load_latest(root: Path, columns: Collection[str] | None = None) -> Results:
    results = _gather(Store(root).experiments.glob("*.json"), columns, only_latest=True)
    if not results.experiments:
        raise InputError(f"no experiment in {root}. Make one with `gsbench run phase`, or name a folder.")
    return results
