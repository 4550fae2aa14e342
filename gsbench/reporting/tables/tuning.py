"""What tuning searched, held and found, as a table with notes."""

from collections.abc import Iterator, Sequence

from gsbench.reporting.tables.table import Table
from gsbench.results.findings import Tuning
from gsbench.results.stats.groups import tuned_name
from gsbench.results.stats.wording import listed, number, printable, setting_text, settings_text


def _recommended(item: Tuning) -> str:
    return ", ".join(f"{key} {setting_text(item.found.get(key))}" for key in item.searched)


def tuning_table(findings: Sequence[Tuning]) -> Table:
    """A row for each method tuned on one problem."""
    rows = [
        [
            tuned_name(item),
            printable(_recommended(item)),
            printable(settings_text(item.held)),
            " to ".join(number(rate, 2) for rate in item.stable_lr) if item.stable_lr else "none",
        ]
        for item in findings
    ]
    first = findings[0]
    effort = f"{len(first.trials)} trials each on {len(first.tuning_seeds)} tuning seeds"
    if len(first.studies) > 1:
        effort = f"{len(first.studies)} studies of {effort}"
    title = f"{first.problem}, tuned for {first.criterion}: {effort}"
    headers = ["optimizer", "best settings (searched)", "held", "stable lr"]
    return Table(printable(title), headers, rows, text_columns=3, names_its_subject=True)


def tuning_notes(findings: Sequence[Tuning]) -> list[str]:
    """Where a method's tuning may have fallen short."""

    def notes(item: Tuning) -> Iterator[str]:
        if item.failed_trials:
            count = f"{item.failed_trials} of {sum(len(study.trials) for study in item.studies)} trials"
            yield f"{count} failed with an error, so it was not tuned as well as the others"
        if item.on_edge:
            yield f"the best {listed(item.on_edge)} is still on the edge of what was searched"

    return [printable(f"{tuned_name(item)}: {note}.") for item in findings for note in notes(item)]
