"""Writes a report's files."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from gsbench.core.digest import digest
from gsbench.core.errors import InputError, suggest
from gsbench.core.names import UNITS
from gsbench.core.writing import safe_name, write_atomically
from gsbench.reporting import text_formats
from gsbench.reporting.chart import Chart
from gsbench.reporting.document import Part
from gsbench.reporting.gallery import Gallery, galleries
from gsbench.reporting.latex import latex
from gsbench.results.collection import Results
from gsbench.results.store import Store

_IMAGES = ("png", "pdf", "svg")
_IMAGES_WORTH_A_WORKER = 6


def report_folder(root: Path, results: Results) -> Path:
    if len(results.experiments) == 1:
        return root / "reports" / Store(root).stem(results.experiments[0])
    return root / "reports" / f"merged-{digest(sorted(run.id for run in results.runs))[:10]}"


def _named_charts(
    parts: Sequence[Part], shown: Sequence[Gallery], metrics: Sequence[str]
) -> Iterator[tuple[str, Chart]]:
    known = [name for gallery in shown for name in gallery.curves]
    for metric in (metric for metric in metrics if metric not in known):
        raise InputError(f"--metric {metric}: these runs have no such curve. {suggest(metric, known)}")
    taken: set[str] = set()
    alone = sum(bool(gallery.curves or gallery.others) for gallery in shown) == 1
    for part, gallery in zip(parts, shown, strict=True):
        curves = [
            next(iter(by_unit.values())) for name, by_unit in gallery.curves.items() if name in (metrics or known)
        ]
        for chart in (*curves, *gallery.others):
            stem = safe_name(chart.key) if alone else f"{safe_name(part.title)}-{safe_name(chart.key)}"
            name = next(
                name for n in range(1, len(taken) + 2) if (name := stem + f"-{n}" * (n > 1)).lower() not in taken
            )
            taken.add(name.lower())
            yield name, chart


def _start_drawing(charts: Collection[Chart], formats: Sequence[str]) -> Iterable[dict[str, bytes]]:
    """Workers draw while this process writes the rest."""
    from joblib import Parallel, cpu_count, delayed

    from gsbench.reporting.figures import render

    workers = max(1, min(cpu_count(), len(charts) * len(formats) // _IMAGES_WORTH_A_WORKER))
    parallel = Parallel(workers, return_as="generator", pre_dispatch="all", max_nbytes=None)
    drawn: Iterable[dict[str, bytes]] = parallel(delayed(render)(chart, formats) for chart in charts)
    return drawn


def _contents(
    results: Results, parts: Sequence[Part], formats: Collection[str], metrics: Sequence[str]
) -> Iterator[tuple[str, str | bytes]]:
    images = [suffix for suffix in _IMAGES if suffix in formats]
    shown = galleries(parts, UNITS if "html" in formats else None) if images or "html" in formats else []
    charts = dict(_named_charts(parts, shown, metrics)) if images else {}
    drawn = _start_drawing(charts.values(), images) if charts else ()
    if "html" in formats:
        from gsbench.reporting.page import page

        names = dict.fromkeys(experiment.name for experiment in results.experiments)
        yield "report.html", page(", ".join(names) or "Results", parts, shown, results)
    if "markdown" in formats:
        yield "tables.md", text_formats.markdown(parts)
    if "latex" in formats:
        yield "tables.tex", latex(parts)
    if "csv" in formats and results.runs:
        yield "summary.csv", text_formats.summary_csv(parts)
        yield "curves.csv", text_formats.curves_csv(results)
    for name, contents in zip(charts, drawn, strict=True):
        yield from ((f"{name}.{suffix}", content) for suffix, content in contents.items())


def write_report(
    folder: Path, results: Results, parts: Sequence[Part], formats: Collection[str], metrics: Sequence[str] = ()
) -> None:
    for name, content in _contents(results, parts, formats, metrics):
        write_atomically(folder / name, content.encode() if isinstance(content, str) else content)
