"""One self-contained HTML page, with the charts drawn by plotly."""

import base64
import gzip
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup, escape
from plotly.offline import get_plotlyjs

from gsbench.reporting.curve_charts import metric_words
from gsbench.reporting.document import Part
from gsbench.reporting.emphasis import prominence
from gsbench.reporting.gallery import Gallery
from gsbench.reporting.glossary import glossary
from gsbench.reporting.latex import Labelled, label_name, tables_tex
from gsbench.reporting.page_charts import chart_data
from gsbench.reporting.reproduction import closing_command, reruns
from gsbench.reporting.table import Cell, Table
from gsbench.reporting.table_files import labelled_tables
from gsbench.reporting.text_formats import table_csv
from gsbench.results.collection import Results

_ROWS_IN_SIGHT = 10
_MOST_ON_TOP = 4


@dataclass(frozen=True)
class _ShownTable:
    table: Table
    rows: list[tuple[int, Sequence[Cell]]]
    """In the order shown, each with its place in `table`."""
    file: str
    latex_url: str
    csv_url: str


def _data_url(media_type: str, text: str) -> str:
    return f"data:{media_type};charset=utf-8;base64,{base64.b64encode(text.encode()).decode()}"


def _shown(item: Labelled) -> _ShownTable:
    """A table that has to scroll begins with the rows that hold its best values."""
    table, rows = item.table, list(enumerate(item.table.rows))
    if len(rows) > _ROWS_IN_SIGHT:
        first_bold = dict(sorted(table.bold, reverse=True))
        rows.sort(key=lambda row: first_bold.get(row[0], len(table.headers)))
    urls = _data_url("application/x-tex", tables_tex([item])), _data_url("text/csv", table_csv(table))
    return _ShownTable(table, rows, item.name.replace(":", "-"), *urls)


def _gallery_data(gallery: Gallery) -> dict[str, Any]:
    curves = [
        {"metric": name, "words": metric_words(name), "charts": [[unit, chart_data(own[unit])] for unit in own]}
        for name, own in gallery.curves.items()
    ]
    return {"curves": curves, "others": list(map(chart_data, gallery.others))}


def _with_exponents(headline: str) -> Markup:
    return Markup(re.sub(r"(?<=‖∇f‖)\^([\d.]*\d)", r"<sup>\1</sup>", escape(headline)))


def _on_top(parts: Sequence[Part]) -> list[int]:
    """The places of the parts whose verdicts open the page. Of many, only the overall ones do."""
    places = [place for place, part in enumerate(parts) if part.headline]
    overall = [place for place in places if parts[place].suite]
    return places if len(places) <= _MOST_ON_TOP else overall or places[:_MOST_ON_TOP]


def _source(name: str) -> str:
    return files("gsbench.reporting").joinpath(name).read_text(encoding="utf-8")


def page(title: str, parts: Sequence[Part], galleries: Sequence[Gallery], results: Results) -> str:
    """The page of a report, which needs no other file and no network.

    Args:
        title: The report's name.
        parts: What it says.
        galleries: The charts of each part.
        results: The runs, for their recipes and provenance.
    """
    tables = labelled_tables(label_name(title), parts)
    ordered = sorted(zip(parts, galleries, tables, strict=True), key=lambda item: prominence(item[0]))
    provenance = dict.fromkeys(
        tuple((key, str(value)) for key, value in run.provenance.items() if value is not None) for run in results.runs
    )
    template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(
        _source("page.html")
    )
    template.environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return template.render(
        title=title,
        with_exponents=_with_exponents,
        sections=[(part, list(map(_shown, own))) for part, _, own in ordered],
        on_top=_on_top([part for part, _, _ in ordered]),
        glossary=glossary(parts),
        galleries=[_gallery_data(gallery) for _, gallery, _ in ordered],
        script=Markup(_source("page.js")),
        reruns=reruns(results),
        closing_command=closing_command(results),
        provenance=list(filter(None, provenance)),
        plotly=Markup(base64.b64encode(gzip.compress(get_plotlyjs().encode(), 4, mtime=0)).decode()),
    )
