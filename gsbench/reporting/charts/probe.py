"""A probe's points, with the fitted envelopes."""

import numpy as np

from gsbench.reporting.charts.chart import GREY, INK, Chart, Style, Trace, style_at
from gsbench.reporting.charts.curves import GRADIENT_NORM
from gsbench.reporting.formula import Formula, Label, math_number
from gsbench.results.findings import ProbeFindings
from gsbench.results.stats.wording import printable


class _Charts:
    def __init__(self, found: ProbeFindings) -> None:
        self._found = found
        self._points = {name: np.array(values, float) for name, values in found.points.items()}
        self._norms = norms = self._points["grad_norm"]
        self._span = np.geomspace(norms[norms > 0].min(), np.nanmax(norms), 100)

    def _chart(self, key: str, topic: str, y_label: Label, names: dict[str, str], caption: str) -> Chart:
        """`names` maps each column of points to its name in the legend."""
        log = key != "bias"
        title = printable(f"{self._found.problem['name']}: {topic}")
        chart = Chart(key, title, GRADIENT_NORM, y_label, x_log=True, y_log=log, caption=printable(caption))
        for slot, (column, name) in enumerate(names.items()):
            y = np.where(self._points[column] > 0, self._points[column], np.nan) if log else self._points[column]
            chart.traces.append(Trace(name, self._norms, y, style_at(slot), "points"))
        return chart

    def _add_fit(self, chart: Chart, formula: str, values: np.ndarray, meaning: str) -> None:
        chart.traces.append(Trace(Formula(f"${formula}$"), self._span, values, INK))
        chart.caption += f" The line is the fitted {meaning}."

    def smoothness(self) -> Chart:
        caption = f"Curvature against the gradient norm, along the trajectory of {self._found.followed}."
        names = {"hessian": "top Hessian eigenvalue", "secant": "along the step"}
        chart = self._chart("smoothness", "smoothness", "curvature", names, caption)
        if np.isfinite(self._points["step"]).all():
            chart.shade_label = "step"
            for trace, marker in zip(chart.traces, ("circle", "triangle-up"), strict=True):
                trace.shades = self._points["step"]
                trace.style = Style(GREY.colour, marker=marker)
        constants = self._found.smoothness.constants
        if constants:
            L0, L1, alpha = constants
            growth = f" + {math_number(L1)} ‖∇f‖^{{{math_number(alpha)}}}" if L1 else ""
            self._add_fit(chart, math_number(L0) + growth, L0 + L1 * self._span**alpha, "envelope")
        return chart

    def gaps(self) -> Chart | None:
        if not (self._points["gap"] > 0).any():
            return None
        caption = "The loss above its optimum, against the gradient norm."
        chart = self._chart("pl", "the PŁ condition", Formula("$f − f^{*}$"), {"gap": "measured"}, caption)
        constants = self._found.pl.constants
        if constants:
            rho, mu = constants
            formula = f"‖∇f‖^{{{math_number(rho)}}} / (2 · {math_number(mu)})"
            self._add_fit(chart, formula, self._span**rho / (2 * mu), "bound")
        return chart

    def noise(self) -> Chart:
        caption = "The distance from a batch gradient to the full gradient, against the gradient norm."
        chart = self._chart("noise", "gradient noise", "error of a batch gradient", {"noise": "95% quantile"}, caption)
        constants = self._found.noise.constants
        if constants:
            tau1, tau2 = constants
            formula = f"{math_number(tau1)} ‖∇f‖ + {math_number(tau2)}"
            self._add_fit(chart, formula, tau1 * self._span + tau2, "envelope")
        return chart

    def bias(self) -> Chart:
        caption = "The angle between the mean step and the full gradient, for each way of scaling the step."
        names = {f"bias_{name}": name for name in self._found.bias}
        return self._chart("bias", "bias of the step", Formula("angle to $∇f$, in degrees"), names, caption)


def probe_charts(found: ProbeFindings) -> list[Chart]:
    """Smoothness, the PŁ condition, noise and bias, as far as the probe could measure them."""
    if not any(norm > 0 for norm in found.points["grad_norm"]):
        return []
    charts = _Charts(found)
    stochastic = [charts.noise(), charts.bias()] if found.bias else []
    return [chart for chart in (charts.smoothness(), charts.gaps(), *stochastic) if chart]
