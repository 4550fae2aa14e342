"""The one sequence behind run, sweep, compare and probe: check, work, show, exit."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

import click

from gsbench.api.commands import Command, CompareCommand, ProbeCommand
from gsbench.api.progress import ProgressBar
from gsbench.api.results import Results
from gsbench.cli.options import Shared
from gsbench.cli.output import print_results, say, write_files
from gsbench.engine.machine import keep_freed_memory
from gsbench.engine.options import Options
from gsbench.engine.session import Interrupted, Session
from gsbench.planning.problems import begin_command


def _session(shared: Shared) -> Session:
    keep_freed_memory()
    begin_command()
    same = {name: value for name, value in vars(shared).items() if name in Options.__dataclass_fields__}
    return Session(Options(**same, whole_curves=shared.as_json or shared.report), ProgressBar())


def _perform(command: Command, session: Session, shared: Shared) -> Results:
    """Keeps what plug-ins print off stdout, and shows what had finished if the work is interrupted."""
    session.computed = 0
    try:
        with redirect_stdout(sys.stderr):
            return command.perform(session)
    except Interrupted as stop:
        print_results(Results(stop.results.runs), shared.as_json, interrupted=True)
        raise


def _show(command: Command, results: Results, session: Session, shared: Shared, tables: bool) -> None:
    reused = max(0, len(results.runs) - session.computed)
    counts = f"{session.computed:,} runs computed" + (f", {reused:,} reused" if reused else "")
    say(f"{counts}. Results are in {session.store.root}; see `gsbench report`.")
    for path in results.recipes:
        say(f"The {'suggested settings' if isinstance(command, ProbeCommand) else 'winners'}, ready to run: {path}")
    if shared.report:
        write_files(results, out=shared.out)
    elif isinstance(command, ProbeCommand):
        write_files(Results([], results.experiments), out=shared.out, formats=["png"])
    if tables:
        recipe = results.recipe and str(results.recipe)
        print_results(results, shared.as_json, paired=isinstance(command, CompareCommand), recipe=recipe)
    for holds, sentence in results.expectations:
        say(f"{'Met' if holds else 'MISSED'}: {sentence}")


def execute(commands: Sequence[Command], shared: Shared) -> None:
    with redirect_stdout(sys.stderr):
        session = _session(shared)
        for command in commands:  # All are checked before any runs.
            command.check()
    if shared.dry_run:
        from gsbench.cli.dry_run import describe

        describe(commands, session, shared.as_json)
        return
    # Several recipes still print one JSON document.
    merged = Results() if shared.as_json and len(commands) > 1 else None
    ok = True
    for command in commands:
        results = _perform(command, session, shared)
        _show(command, results, session, shared, tables=merged is None)
        ok &= results.ok
        if merged is not None:
            merged.runs += results.runs
    if merged is not None:
        print_results(merged, as_json=True)
    if not ok:
        raise click.exceptions.Exit(1)
