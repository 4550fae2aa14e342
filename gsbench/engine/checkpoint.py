"""Saves a long chunk's state now and then, so that it resumes to the same curve."""

import io
import logging
import pickle
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from gsbench.core.layout import Layout, Slot
from gsbench.core.vector import Lanes, Vector
from gsbench.core.writing import write_atomically
from gsbench.loading.usage import Plugins
from gsbench.results.inputs import PluginInputs
from gsbench.results.shapes import read_as

log = logging.getLogger("gsbench")


def load_state(file: Path | io.BytesIO, device: str) -> dict[str, Any]:
    with torch.serialization.safe_globals([Vector, Lanes, Layout, Slot]):
        saved: dict[str, Any] = torch.load(file, map_location=device, weights_only=True)
    return saved


@dataclass
class Checkpoint:
    path: Path
    every: float
    """Seconds between saves."""
    plugins: Plugins
    _saved_at: float = 0.0

    def restore(self, device: str) -> dict[str, Any] | None:
        self._saved_at = time.monotonic()
        try:
            saved = load_state(self.path, device)
        except FileNotFoundError:
            return None
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            log.warning("The checkpoint %s cannot be read, so its runs start again.", self.path)
            return None
        used = [read_as(PluginInputs, item, "a checkpoint") for item in saved["plugins"]]
        if not self.plugins.are_unchanged(used):
            log.warning("A plug-in's inputs have changed since the checkpoint %s, so its runs start again.", self.path)
            return None
        self.plugins.resume(used)
        return saved

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self.every

    def save(self, state: dict[str, Any]) -> None:
        content = io.BytesIO()
        torch.save(state | {"plugins": list(map(asdict, self.plugins.inputs()))}, content)
        write_atomically(self.path, content.getvalue())
        self._saved_at = time.monotonic()
