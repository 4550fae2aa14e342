"""A probe's points, with the fitted envelopes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gsbench.analysis.wording import number
from gsbench.reporting.chart import Chart, Style, Trace, style_at

_FIT = Style("#000000")


def probe_charts(title: str, found: dict[str, Any]) -> Iterator[Chart]:
    points = {name: np.array(values, float) for name, values in found["points"].items()}
    norms = points["grad_norm"]

    def chart(key: str, y_label: str, columns: dict[str, str], log: bool = True) -> Chart:
        shown = {name: np.where(points[c] > 0, points[c], np.nan) if log else points[c] for c, name in columns.items()}
        traces = [Trace(name, norms, y, style_at(slot), "points") for slot, (name, y) in enumerate(shown.items())]
        return Chart(key, title, "full gradient norm", y_label, traces, x_log=True, y_log=log)

    def with_fit(
        chart: Chart, constant: float | None, name: str, envelope: Callable[[np.ndarray], np.ndarray]
    ) -> Chart:
        if constant is not None:
            x = np.geomspace(norms.min(), norms.max(), 100)
            chart.traces.append(Trace(name, x, envelope(x), _FIT))
        return chart

    def filled(template: str, fit: dict[str, Any]) -> str:
        return template.format_map({k: number(v or 0) for k, v in fit.items() if isinstance(v, float | int | None)})

    smooth, pl, noise = found["smoothness"], found["pl"], found["noise"]
    if not len(norms):
        return
    yield with_fit(
        chart("smoothness", "curvature", {"hessian": "top Hessian eigenvalue", "secant": "along the step"}),
        smooth["alpha"],
        filled("{L0} + {L1}·‖∇f‖^{alpha}", smooth),
        lambda x: smooth["L0"] + smooth["L1"] * x ** smooth["alpha"],
    )
    if (points["gap"] > 0).any():
        gaps = chart("pl", "loss − optimum", {"gap": "measured"})
        yield with_fit(gaps, pl["rho"], filled("‖∇f‖^{rho} / (2·{mu})", pl), lambda x: x ** pl["rho"] / (2 * pl["mu"]))
    if found["bias"]:
        errors = chart("noise", "error of a batch gradient", {"noise": "95% quantile"})
        yield with_fit(
            errors, noise["tau1"], filled("{tau1}·‖∇f‖ + {tau2}", noise), lambda x: noise["tau1"] * x + noise["tau2"]
        )
        yield chart(
            "bias", "angle of the mean step to ∇f, degrees", {f"bias_{name}": name for name in found["bias"]}, False
        )
