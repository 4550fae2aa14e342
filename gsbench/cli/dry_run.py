"""`--dry-run`: checks everything and says what would run, and for how long."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

import click

from gsbench.analysis.wording import printable, settings_text
from gsbench.api.commands import Command, ProbeCommand
from gsbench.api.forecast import forecast
from gsbench.engine.session import Session
from gsbench.results.record import encode


def _duration(seconds: float) -> str:
    units = (("days", 86_400), ("hours", 3600), ("minutes", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("seconds", 1))
    return f"{max(2.0, float(f'{seconds / size:.2g}')):,.0f} {name}"


def describe(commands: Sequence[Command], session: Session, as_json: bool) -> None:
    with redirect_stdout(sys.stderr):  # Plug-ins take a few steps, and may print.
        described = [forecast(plan, session, command) for command in commands for plan in command.plans]
    if as_json:
        click.echo(encode([], plans=described), nl=False)
        return
    times = [facts.pop("seconds") for facts in described if "seconds" in facts]
    ending = ", or less as tuning stops trials early" if any("methods" in facts for facts in described) else ""
    if isinstance(commands[0], ProbeCommand):
        ending = " to train, and more to measure"
    for facts in described:
        methods = facts.pop("methods", ())
        click.echo(f"{facts.pop('recipe')}: " + ", ".join(f"{name} {value}" for name, value in facts.items()))
        for item in methods:
            line = f"  {item['label']}: searches {', '.join(item['searched'])}; holds {settings_text(item['held'])}"
            click.echo(printable(line))
    if times:
        part = "" if len(times) == len(described) else " for the recipes whose data is here"
        click.echo(f"Expected time{part}: about {_duration(sum(times))}{ending}.")
