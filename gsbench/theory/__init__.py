"""The step sizes and bounds of Yang et al., TMLR 2025, arXiv:2410.14054, as plain functions."""

from gsbench.theory.bounds import theorem1_iterations, theorem1_regime, theorem2_iterations
from gsbench.theory.step_sizes import (
    lemma3_settings,
    noise_settings,
    proposition1_rate,
    theorem1_rate,
    theorem2_settings,
)

__all__ = [
    "lemma3_settings",
    "noise_settings",
    "proposition1_rate",
    "theorem1_iterations",
    "theorem1_rate",
    "theorem1_regime",
    "theorem2_iterations",
    "theorem2_settings",
]
