"""Which charts each part of a report gets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gsbench.analysis.summary import Row, leading
from gsbench.analysis.wording import printable
from gsbench.reporting.chart import Chart, Palette, Style
from gsbench.reporting.curve_charts import arrival_chart, curve_chart
from gsbench.reporting.document import Part
from gsbench.reporting.probe_charts import probe_charts
from gsbench.reporting.setting_charts import Outcome, grid_outcomes, sensitivity_chart, stability_chart, trial_outcomes
from gsbench.results.record import DIAGNOSTICS, cost_column

_MOST_CURVES = 12


@dataclass
class Gallery:
    curves: dict[str, dict[str, Chart]] = field(default_factory=dict)
    """By what is plotted, and then by unit of cost."""
    others: list[Chart] = field(default_factory=list)


def _drawn(part: Part) -> list[Row]:
    return leading(part.verdict.rows, _MOST_CURVES) if part.verdict else []


def _setting_charts(
    title: str, outcomes: dict[str, list[Outcome]], score: str, styles: dict[str, Style]
) -> Iterator[Chart | None]:
    yield sensitivity_chart(title, outcomes, score, styles)
    yield from (stability_chart(title, label, own, score) for label, own in outcomes.items())


def _gallery(part: Part, palette: Palette, styles: dict[str, Style], units: Sequence[str] | None) -> Gallery:
    gallery, others = Gallery(), list[Chart | None]()
    if part.probe:
        others += probe_charts(part.title, part.probe)
    if part.tuning:
        others += _setting_charts(part.title, *trial_outcomes(part.tuning), styles)
    if part.verdict:
        section, rows = part.verdict.section, _drawn(part)
        columns, metrics = section.columns, section.metrics
        for unit in (unit for unit in dict.fromkeys([section.unit, *(units or ())]) if cost_column(unit) in columns):
            charts = {metric: curve_chart(section, rows, metric, unit, palette) for metric in (*metrics, *DIAGNOSTICS)}
            for name, chart in (charts | {"reached": arrival_chart(section, rows, unit, palette)}).items():
                if chart:
                    gallery.curves.setdefault(name, {})[unit] = chart
        others += _setting_charts(part.title, *grid_outcomes(part.verdict), styles)
    gallery.others = list(filter(None, others))
    return gallery


def galleries(parts: Sequence[Part], units: Sequence[str] | None) -> list[Gallery]:
    """Curves are charted against each section's own unit, and against `units`."""
    palette = Palette()
    rows = [row for part in parts for row in sorted(_drawn(part), key=lambda row: row.standing)]
    palette.assign({row.group.name: row.group.optimizer["name"] for row in rows})
    # A label takes the style of its best setting.
    styles = {printable(row.group.label): palette[row.group.name] for row in reversed(rows)}
    tuned = {printable(item.label): item.best["name"] for part in parts for item in part.tuning}
    palette.assign({label: name for label, name in tuned.items() if label not in styles})
    styles |= {label: palette[label] for label in tuned if label not in styles}
    return [_gallery(part, palette, styles, units) for part in parts]
