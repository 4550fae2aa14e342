"""A results folder. Run files are named by their content and never change; manifests point to them."""

import gzip
import logging
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from gsbench.core.digest import digest, digest_bytes
from gsbench.core.writing import safe_name, write_atomically
from gsbench.results.manifest import Manifest
from gsbench.results.record import Run, decode_runs, encode, parse_document
from gsbench.results.validation import UnreadableError

log = logging.getLogger("gsbench")

RUN_FILE = re.compile(r"[0-9a-f]{20}-[0-9a-f]{20}\.json")


def skip(path: Path, error: Exception) -> None:
    log.warning("Skipped %s: %s.", path, getattr(error, "strerror", None) or error)


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.runs = root / "runs"
        self.experiments = root / "experiments"

    def add(self, family: str, content: bytes, compressed: bool = False) -> Path:
        """Tuning's trials are compressed. They are most of what is stored, and only tuning reads them."""
        path = self.runs / f"{family}-{digest_bytes(content)}.json{'.gz' if compressed else ''}"
        if compressed:
            content = gzip.compress(content, compresslevel=1, mtime=0)
        with suppress(OSError):  # It marks the folder as a store. The write says what is wrong.
            self.experiments.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
        return path

    def files_of(self, families: Iterable[str]) -> list[Path]:
        wanted = set(families)
        paths = [path for path in self.runs.glob("*.json*") if path.name.partition("-")[0] in wanted]
        return sorted(paths, key=lambda path: (path.stat().st_mtime_ns, path.name))

    def read(self, path: Path, columns: Collection[str] | None) -> list[Run]:
        """The runs in a file. One that is damaged is named, and has none."""
        try:
            content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            return decode_runs(parse_document(content, path), columns)
        except (UnreadableError, OSError, EOFError, zlib.error) as error:
            skip(path, error)
            return []

    def find(
        self, files: Iterable[Path], ids: Collection[str], columns: Collection[str] | None
    ) -> Iterator[tuple[Run, Path]]:
        """The wanted runs in `files`, each with its file."""
        return ((run, path) for path in files for run in self.read(path, columns) if run.id in ids)

    def stem(self, manifest: Manifest) -> str:
        """Two experiments share a name only if they hold the same runs under the same labels."""
        content = digest([manifest.command, manifest.recipe, manifest.members, manifest.findings, *manifest.outdated])
        return f"{safe_name(manifest.name)}-{content[:10]}"

    def remove(self, manifest: Manifest) -> None:
        """Forgets an experiment that another takes the place of. Its runs stay."""
        (self.experiments / f"{self.stem(manifest)}.json").unlink(missing_ok=True)

    def save(self, manifest: Manifest) -> Path:
        manifest.updated = datetime.now(UTC).isoformat(timespec="microseconds")
        manifest.stem = self.stem(manifest)
        path = self.experiments / f"{manifest.stem}.json"
        write_atomically(path, encode([], experiment=manifest))
        return path
