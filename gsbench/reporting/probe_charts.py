"""A probe's points, with the fitted envelopes."""

from collections.abc import Iterator

import numpy as np

from gsbench.analysis.wording import number
from gsbench.reporting.chart import Chart, Style, Trace, style_at
from gsbench.results.probe import ProbeFindings

_FIT = Style("#000000")


def probe_charts(title: str, found: ProbeFindings) -> Iterator[Chart]:
    points = {name: np.array(values, float) for name, values in found.points.items()}
    norms = points["grad_norm"]

    def chart(key: str, y_label: str, columns: dict[str, str], log: bool = True) -> Chart:
        shown = {name: np.where(points[c] > 0, points[c], np.nan) if log else points[c] for c, name in columns.items()}
        traces = [Trace(name, norms, y, style_at(slot), "points") for slot, (name, y) in enumerate(shown.items())]
        return Chart(key, title, "full gradient norm", y_label, traces, x_log=True, y_log=log)

    def with_fit(chart: Chart, name: str, envelope: np.ndarray) -> None:
        chart.traces.append(Trace(name, x, envelope, _FIT))

    if not (norms > 0).any():
        return
    x = np.geomspace(norms[norms > 0].min(), np.nanmax(norms), 100)
    curvatures = chart("smoothness", "curvature", {"hessian": "top Hessian eigenvalue", "secant": "along the step"})
    if smoothness := found.smoothness.constants:
        L0, L1, alpha = smoothness
        with_fit(curvatures, f"{number(L0)} + {number(L1)}·‖∇f‖^{number(alpha)}", L0 + L1 * x**alpha)
    yield curvatures
    if (points["gap"] > 0).any():
        gaps = chart("pl", "loss − optimum", {"gap": "measured"})
        if pl := found.pl.constants:
            rho, mu = pl
            with_fit(gaps, f"‖∇f‖^{number(rho)} / (2·{number(mu)})", x**rho / (2 * mu))
        yield gaps
    if found.bias:
        errors = chart("noise", "error of a batch gradient", {"noise": "95% quantile"})
        if noise := found.noise.constants:
            tau1, tau2 = noise
            with_fit(errors, f"{number(tau1)}·‖∇f‖ + {number(tau2)}", tau1 * x + tau2)
        yield errors
        yield chart("bias", "angle of the mean step to ∇f, degrees", {f"bias_{n}": n for n in found.bias}, False)
