"""One self-contained HTML page, with the charts drawn by plotly."""

import html
import math
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import orjson
import yaml
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from gsbench.reporting.chart import Chart, Trace
from gsbench.reporting.document import Part
from gsbench.reporting.gallery import Gallery
from gsbench.results.collection import Results


def _numbers(values: np.ndarray) -> list[float | None]:
    """Five digits are more than a screen shows, and keep the page small."""
    return [float(f"{value:.5g}") if math.isfinite(value) else None for value in values.tolist()]


def _text(text: str) -> str:
    """plotly reads its strings as a subset of HTML."""
    return html.escape(text, quote=False)


def _traces(trace: Trace, chart: Chart) -> list[dict[str, Any]]:
    colour = trace.style.colour
    shared = {"x": _numbers(trace.x) or [None], "name": _text(trace.name), "legendgroup": trace.name}
    main: dict[str, Any] = shared | {
        "y": _numbers(trace.y) or [None],
        "showlegend": trace.in_legend,
        "mode": {"line": "lines", "steps": "lines", "marked": "lines+markers"}.get(trace.kind, "markers"),
        "line": {"color": colour, "dash": trace.style.dash, "shape": "hv" if trace.kind == "steps" else "linear"},
        "marker": {"color": colour, "symbol": "x" if trace.kind == "crosses" else "circle"},
        "cliponaxis": trace.kind != "crosses",
        "hoverlabel": {"namelength": -1},
    }
    if trace.shades is not None:
        scale = {
            "colorscale": "Viridis",
            "reversescale": True,
            "colorbar": {"title": {"text": _text(chart.shade_label)}},
        }
        main |= {
            "marker": {"color": _numbers(trace.shades), "symbol": "square", "size": 11, **scale},
            "text": _numbers(trace.shades),
        }
    if trace.band is None:
        return [main]
    edge = shared | {"mode": "lines", "line": {"width": 0}, "showlegend": False, "hoverinfo": "skip"}
    fill = {"fill": "tonexty", "fillcolor": f"{colour}26"}
    return [edge | {"y": _numbers(trace.band[0])}, edge | fill | {"y": _numbers(trace.band[1])}, main]


def _figure(chart: Chart) -> dict[str, Any]:
    return {
        "traces": [item for trace in chart.traces for item in _traces(trace, chart)],
        "title": _text(chart.title),
        "xLabel": _text(chart.x_label),
        "yLabel": _text(chart.y_label),
        "xLog": chart.x_log,
        "yLog": bool(chart.y_log),
        "yRange": chart.y_range and [float(end) for end in chart.y_range],
        "level": chart.level,
    }


def _recipe_text(recipe: dict[str, Any]) -> str:
    """Recipes hold their numbers as text, which needs no quotes to be read back."""
    text = yaml.safe_dump(
        orjson.loads(orjson.dumps(recipe)), sort_keys=False, allow_unicode=True, default_flow_style=None, width=110
    )
    return re.sub(r"'([\d._e+-]+)'", r"\1", text)


def page(title: str, parts: Sequence[Part], galleries: Sequence[Gallery], results: Results) -> str:
    figures = [
        {
            "curves": [
                [name, [[unit, _figure(chart)] for unit, chart in charts.items()]]
                for name, charts in gallery.curves.items()
            ],
            "others": list(map(_figure, gallery.others)),
        }
        for gallery in galleries
    ]
    provenance = dict.fromkeys(
        tuple((key, str(value)) for key, value in run.provenance.items() if value is not None) for run in results.runs
    )
    source = files("gsbench.reporting").joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)
    template.environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    recipes = [(item.name, _recipe_text(item.recipe)) for item in results.experiments]
    return template.render(
        title=title,
        parts=parts,
        figures=figures,
        recipes=recipes,
        provenance=list(filter(None, provenance)),
        plotly=Markup(get_plotlyjs()),
    )
