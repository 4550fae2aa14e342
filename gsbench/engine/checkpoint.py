"""Saves a long chunk's state now and then, so that it resumes to the same curve."""

import io
import logging
import pickle
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from gsbench.core.vector import Vector
from gsbench.core.writing import write_atomically

log = logging.getLogger("gsbench")


@dataclass
class Checkpoint:
    path: Path
    every: float
    """Seconds between saves."""
    _saved_at: float = 0.0

    def restore(self, device: str) -> dict[str, Any] | None:
        self._saved_at = time.monotonic()
        try:
            with torch.serialization.safe_globals([Vector]):
                saved: dict[str, Any] = torch.load(self.path, map_location=device, weights_only=True)
        except FileNotFoundError:
            return None
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            log.warning("The checkpoint %s cannot be read, so its runs start again.", self.path)
            return None
        return saved

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self.every

    def save(self, state: dict[str, Any]) -> None:
        content = io.BytesIO()
        torch.save(state, content)
        write_atomically(self.path, content.getvalue())
        self._saved_at = time.monotonic()
