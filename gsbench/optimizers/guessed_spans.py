"""Search ranges for a class that declares none, from the names and defaults of its constructor's arguments."""

import re
from collections.abc import Mapping
from typing import Any

from gsbench.core.span import Span

# Safeguards, tolerances and regularizers are left as they are, as are the settings of a rate.
_HELD = re.compile(r"eps|tol|^lr$|^lr_|_lr$|weight_decay|dampening|^lambd$|^t0$|^d0$|growth|coefficients|^etas$")
_AVERAGING = re.compile(r"momentum|beta|^alpha$|decay_rate|ema|smoothing|^rho$")
_THRESHOLD = re.compile(r"clip|threshold|max_norm|max_grad|^tau$")
_MOST_SEARCHED = 4
_DECADES = 1.5


def _span(name: str, default: Any) -> Span | None:
    if _HELD.search(name) or isinstance(default, bool) or not isinstance(default, float | int):
        return None
    if _AVERAGING.search(name) and 0 <= default < 1 and (default >= 0.5 or "momentum" in name):
        # A long memory is a second moment's, which is seldom worth shortening below 0.9.
        return (
            Span(0.9, max(default, 0.9999), "momentum") if default >= 0.99 else Span(0, max(default, 0.98), "momentum")
        )
    if _THRESHOLD.search(name) and default > 0:
        return Span(3e-4, 1, gradient_power=1)
    if isinstance(default, int) or not 0 < default < 1e30:
        return None
    # A default below 1 is often a share, which the class would refuse above 1.
    if default < 1:
        return Span(default / 10, min(default * 10, (1 + default) / 2), "linear" if default >= 0.1 else "log")
    return Span(default / 10**_DECADES, default * 10**_DECADES)


def guess_spans(arguments: Mapping[str, Any]) -> dict[str, Span]:
    """The first few numeric arguments, which are the ones that authors expect to be tuned."""
    numbers: dict[str, Any] = {}
    for name, default in arguments.items():
        is_tuple = isinstance(default, tuple | list) and "beta" in name
        numbers |= {f"{name}.{place}": item for place, item in enumerate(default)} if is_tuple else {name: default}
    spans = [(name, span) for name, default in numbers.items() if (span := _span(name, default))]
    return dict(spans[:_MOST_SEARCHED])
