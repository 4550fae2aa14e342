"""The one sequence behind run, sweep, compare and probe: work, show, exit."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import click

from gsbench.cli.output import print_results, say, write_files
from gsbench.core.memory import tune_allocator
from gsbench.reporting.results import Interrupted, Results
from gsbench.results.record import encode
from gsbench.results.stats.wording import printable, setting_text, settings_text


def _duration(seconds: float) -> str:
    units = (("days", 86_400), ("hours", 3600), ("minutes", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("seconds", 1))
    return f"{max(2.0, float(f'{seconds / size:.2g}')):,.0f} {name}"


def _print_forecasts(command: str, described: Sequence[dict[str, Any]], as_json: bool) -> None:
    if described[0].get("seconds"):  # The real command has to start and load its data, as this one has.
        described[0]["seconds"] += time.process_time()
    if as_json:
        click.echo(encode([], plans=described), nl=False)
        return
    times = [facts.pop("seconds") for facts in described if "seconds" in facts]
    ending = " to train, and more to measure" if command == "probe" else ""
    if any(facts.get("most studies") != facts.get("studies") for facts in described):
        ending = ", and more if the verdict needs further studies"
    for facts in described:
        methods = facts.pop("methods", ())
        click.echo(f"{facts.pop('recipe')}: " + ", ".join(f"{name} {value}" for name, value in facts.items()))
        for item in methods:
            ranges = ", ".join(f"{name} {setting_text(ends, 4)}" for name, ends in item["ranges"].items())
            line = f"  {item['label']}: searches {ranges}; holds {settings_text(item['held'])}"
            click.echo(printable(line))
    if times:
        part = "" if len(times) == len(described) else " for the recipes whose data is here"
        click.echo(f"Expected time{part}: about {_duration(sum(times))}{ending}.")


def _perform(call: Callable[[], Results], as_json: bool) -> Results:
    """Keeps what plug-ins print off stdout, and shows what had finished if the work is interrupted."""
    try:
        with redirect_stdout(sys.stderr):
            return call()
    except Interrupted as stop:
        print_results(Results(stop.results.runs), as_json, interrupted=True)
        raise


def _say_what_was_stored(command: str, results: Results, out: Path) -> None:
    counts = f"{results.computed:,} {'run' if results.computed == 1 else 'runs'} computed"
    if len(results.runs) > results.computed:
        counts += f", {len(results.runs) - results.computed:,} reused"
    say(f"{counts}. Results are in {out}; see --details or `gsbench report`.")
    if len(results.recipes) > 1:
        pattern = results.recipes[0].with_name(f"{results.experiments[0].stem}-*.yaml")
        say(f"The winners, ready to run: {pattern}")
    elif results.recipes:
        say(f"The {'suggested settings' if command == 'probe' else 'winners'}, ready to run: {results.recipe}")


def execute(
    command: str, calls: Sequence[Callable[..., Results]], as_json: bool, report: bool, details: bool, **options: Any
) -> None:
    """Makes each of the `calls` to the Python interface with the `options`, and shows what it returns."""
    tune_allocator()
    prints_one_document = as_json and len(calls) > 1
    together = Results()
    ok = True
    for call in calls:
        results = _perform(partial(call, whole_curves=as_json or report, **options), as_json)
        ok &= results.ok
        together.forecasts += results.forecasts
        if results.forecasts:
            continue
        if results.experiments:
            _say_what_was_stored(command, results, options["out"])
        if report:
            write_files(results, out=options["out"])
        elif command == "probe":
            write_files(Results([], results.experiments), out=options["out"], formats=["png"])
        if prints_one_document:
            together.runs += results.runs
        else:
            recipe = results.recipe and str(results.recipe)
            print_results(results, as_json, details, paired=command == "compare", recipe=recipe)
        for holds, sentence in results.expectations:
            say(f"{'Met' if holds else 'MISSED'}: {sentence}")
    if together.forecasts:
        _print_forecasts(command, together.forecasts, as_json)
    elif prints_one_document:
        print_results(together, as_json=True)
    if not ok:
        raise click.exceptions.Exit(1)
