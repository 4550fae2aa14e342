"""python -m benchmarks [SECTION...] times each piece of work beside its peer, and prints the ratios."""

import os
import subprocess
import sys
from importlib import import_module

# These can pin NumPy to an old kernel, which would flatter gsbench.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

SECTIONS = (
    "grid",
    "commands",
    "verdicts",
    "networks",
    "rounding",
    "torch_classes",
    "own_training",
    "gpu",
    "width",
    "scaling",
    "data",
    "planted",
    "calibration",
)


def _measure(section: str) -> None:
    from tabulate import tabulate

    from gsbench.core.memory import tune_allocator

    tune_allocator()  # As the command does. The peers share the process, so they gain from it too.
    rows = list(import_module(f"benchmarks.{section}").measure())
    print(f"\n## {section}\n\n{tabulate(rows, 'keys', 'pipe', disable_numparse=True)}", flush=True)


def main() -> None:
    sections = sys.argv[1:] or SECTIONS
    if not set(sections) <= set(SECTIONS):
        sys.exit(f"Choose from: {', '.join(SECTIONS)}.")
    if len(sections) == 1:
        _measure(sections[0])
        return
    for section in sections:  # Each has its own process, since workers cannot safely be forked once JAX has run.
        subprocess.run([sys.executable, "-m", "benchmarks", section], check=True)


if __name__ == "__main__":
    main()
