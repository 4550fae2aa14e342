"""Shows results: tables or JSON on stdout, and everything about the work itself on stderr."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gsbench.analysis.groups import Section, sections_of
from gsbench.cli.options import ALL_FORMATS
from gsbench.reporting.document import Part, compose
from gsbench.reporting.terminal import MOST_ROWS, print_parts
from gsbench.results.collection import Results
from gsbench.results.record import Run, encode

if TYPE_CHECKING:
    from gsbench.cli.options import Shared
    from gsbench.engine.session import Session


def say(text: str) -> None:
    click.echo(text, err=True)


def print_json(results: Results, parts: Sequence[Part] = (), **more: Any) -> None:
    tuning = [item for part in parts for item in part.tuning]
    comparisons = [item for part in parts if part.verdict for item in part.verdict.as_json()]
    probes = [part.probe for part in parts if part.probe]
    found = (vars(probes[0]) if probes else {}) | ({"tuning": tuning} if tuning else {}) | {"comparisons": comparisons}
    click.echo(encode(results.runs, **found | more), nl=False)


def write_files(
    root: Path,
    results: Results,
    sections: Sequence[Section],
    formats: Collection[str] = ALL_FORMATS,
    metrics: Sequence[str] = (),
    folder: Path | None = None,
) -> None:
    from gsbench.reporting.files import report_folder, write_report

    folder = folder or report_folder(root, results)
    write_report(folder, results, compose(sections, results.experiments, paired=True), formats, metrics)
    say(f"Report: {folder / 'report.html' if 'html' in formats else folder}")


def report_failures(runs: Iterable[Run], what: str = "runs") -> bool:
    """Each distinct error once, with the runs that met it."""
    labels: dict[str | None, list[str]] = defaultdict(list)
    for run in runs:
        if run.status == "failed":
            labels[run.error].append(run.label)
    for error, own in labels.items():
        say(f"{len(own)} of the {what} of {', '.join(dict.fromkeys(own))} failed:\n{error}")
    return bool(labels)


def say_where(results: Results, session: "Session") -> None:
    reused = "" if session.computed >= len(results.runs) else f", {len(results.runs) - session.computed:,} reused"
    say(f"{session.computed:,} runs computed{reused}. Results are in {session.store.root}; see `gsbench report`.")


def show(
    results: Results, shared: "Shared", session: "Session", paired: bool = False, quiet: bool = False, **more: Any
) -> bool:
    """Returns whether a run failed. `quiet` leaves stdout to the caller."""
    sections = sections_of(results.runs)
    parts = compose(sections, results.experiments, paired, MOST_ROWS)
    members = {run.id for run in results.runs}  # Finding a target runs these ahead of their experiment.
    trials = (run for run in session.failed_trials if run.id not in members)
    failed = report_failures(trials, "trial runs") | report_failures(results.runs)
    if paired:  # The verdict is the last thing printed.
        say_where(results, session)
    if shared.as_json and not quiet:
        print_json(results, parts, **more)
    elif not quiet:
        print_parts(parts, headlines_last=paired)
    if not paired:
        say_where(results, session)
    if shared.report:
        write_files(shared.out, results, sections)
    return failed


@contextmanager
def working(shared: "Shared") -> Iterator[None]:
    """Keeps what plug-ins print off stdout, and shows what had finished if the work is interrupted."""
    from gsbench.engine.session import Interrupted

    try:
        with redirect_stdout(sys.stderr):
            yield
    except Interrupted as stop:
        if shared.as_json:
            print_json(stop.results, interrupted=True)
        else:
            print_parts(compose(sections_of(stop.results.runs), [], most_rows=MOST_ROWS))
        raise
