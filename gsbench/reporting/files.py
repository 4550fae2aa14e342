"""Makes a report's files."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from gsbench.core.digest import digest
from gsbench.core.names import UNITS
from gsbench.reporting import text_formats
from gsbench.reporting.chart import Chart
from gsbench.reporting.document import Part
from gsbench.reporting.figure_files import MAIN_FIGURE, figure_files, main_caption
from gsbench.reporting.figure_options import FigureOptions
from gsbench.reporting.gallery import galleries
from gsbench.reporting.latex import figure_tex, label_name, tables_tex
from gsbench.reporting.table_files import labelled_tables, main_table
from gsbench.results.collection import Results
from gsbench.results.store import Store

_IMAGES = ("png", "pdf", "svg")
_IMAGES_WORTH_A_WORKER = 6

Images = tuple[float, dict[str, bytes]]
"""A figure's width in inches, and its files by format."""


def report_folder(root: Path, results: Results) -> Path:
    if len(results.experiments) == 1:
        return root / "reports" / Store(root).stem(results.experiments[0])
    return root / "reports" / f"merged-{digest(sorted(run.id for run in results.runs))[:10]}"


def _start_drawing(
    figures: Collection[list[Chart]], formats: Sequence[str], options: FigureOptions
) -> Iterable[Images]:
    """Workers draw while this process writes the rest."""
    from joblib import Parallel, cpu_count, delayed

    from gsbench.reporting.figures import render, style_settings

    settings = style_settings(options.styles)
    workers = max(1, min(cpu_count(), len(figures) * len(formats) // _IMAGES_WORTH_A_WORKER))
    parallel = Parallel(workers, return_as="generator", pre_dispatch="all", max_nbytes=None)
    drawn: Iterable[Images] = parallel(delayed(render)(charts, formats, options, settings) for charts in figures)
    return drawn


def report_files(
    results: Results, parts: Sequence[Part], formats: Collection[str], metrics: Sequence[str], options: FigureOptions
) -> Iterator[tuple[str, str | bytes]]:
    """The name and content of each table, figure and page.

    Args:
        results: The runs.
        parts: What the report says about them.
        formats: The kinds of file to make.
        metrics: The curves that get figure files. All do if this is empty.
        options: How those figures look.
    """
    title = ", ".join(dict.fromkeys(experiment.name for experiment in results.experiments)) or "Results"
    label = label_name(title)
    images = [suffix for suffix in _IMAGES if suffix in formats]
    shown = galleries(parts, UNITS if "html" in formats else ()) if images or "html" in formats else []
    figures = figure_files(parts, shown, metrics, options) if images else {}
    drawn = _start_drawing(figures.values(), images, options) if figures else ()
    if "html" in formats:
        from gsbench.reporting.page import page

        yield "report.html", page(title, parts, shown, results)
    if "markdown" in formats:
        yield "tables.md", text_formats.markdown(parts)
    if "latex" in formats:
        yield "tables.tex", tables_tex([table for own in labelled_tables(label, parts) for table in own])
        if table := main_table(label, parts):
            yield "table.tex", tables_tex([table])
    if "csv" in formats and results.runs:
        yield "summary.csv", text_formats.summary_csv(parts)
        yield "curves.csv", text_formats.curves_csv(results)
    for name, (width, contents) in zip(figures, drawn, strict=True):
        yield from ((f"{name}.{suffix}", content) for suffix, content in contents.items())
        if name == MAIN_FIGURE and "pdf" in formats and "latex" in formats:
            yield f"{name}.tex", figure_tex(f"{name}.pdf", main_caption(parts, figures[name]), label, width)
