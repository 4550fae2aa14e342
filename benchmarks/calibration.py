"""How often `compare` cries wolf, and how often its interval holds a known ratio."""

from benchmarks.planted import measure as measure
