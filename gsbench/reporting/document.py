"""What a report says, in order. The terminal, the text files and the page all show this."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from gsbench.analysis.groups import PROTOCOLS, Section
from gsbench.analysis.notes import notes_on
from gsbench.analysis.suite import Suite, suites_of
from gsbench.analysis.summary import leading
from gsbench.analysis.verdict import Verdict
from gsbench.analysis.wording import printable
from gsbench.reporting.pair_tables import comparison_tables
from gsbench.reporting.probe_summary import probe_headline, probe_notes, probe_tables
from gsbench.reporting.suite_summary import suite_headline, suite_notes, suite_tables
from gsbench.reporting.table import Table
from gsbench.reporting.tables import shown_order, summary_table
from gsbench.reporting.tuning_summary import tuning_notes, tuning_table
from gsbench.results.manifest import Manifest
from gsbench.results.probe import ProbeFindings
from gsbench.results.tuning import Tuning


@dataclass
class Part:
    title: str
    tables: list[Table]
    notes: list[str] = field(default_factory=list)
    headline: str | None = None
    verdict: Verdict | None = None
    tuning: Sequence[Tuning] = ()
    probe: ProbeFindings | None = None
    suite: Suite | None = None


def _findings(experiment: Manifest) -> list[Part]:
    parts = []
    by_recipe = defaultdict(list)
    for item in experiment.findings.tuning:
        by_recipe[item.recipe].append(item)
    for items in by_recipe.values():
        parts.append(Part(f"{items[0].problem}, tuning", [tuning_table(items)], tuning_notes(items), tuning=items))
    if found := experiment.findings.probe:
        title = f"{found.problem['name']}, probe"
        parts.append(Part(title, probe_tables(found), probe_notes(found), probe_headline(found), probe=found))
    return parts


def _results(verdict: Verdict, paired: bool, most_rows: int | None) -> Part:
    rows = leading(shown_order(verdict), most_rows or len(verdict.rows))
    tables, notes = [summary_table(verdict, rows)], notes_on(verdict)
    if len(rows) < len(verdict.rows):
        notes.append(f"The best {len(rows)} of {len(verdict.rows)} settings are shown; `gsbench report` writes all.")
    if paired:
        few = len(verdict.comparisons) <= 6
        tables += comparison_tables(verdict.comparisons if few else verdict.against_leader, verdict.section)
        if verdict.comparisons and verdict.section.given_target is None:
            notes.append("No target was given, so a pair's is the tightest level that both reach on 3/4 of the seeds.")
    return Part(verdict.section.title, tables, list(map(printable, notes)), verdict.headline, verdict)


def _overall(protocol: str, suite: Suite) -> Part:
    title = f"Overall, {PROTOCOLS[protocol]}"
    return Part(title, suite_tables(title, suite), suite_notes(suite), suite_headline(suite), suite=suite)


def compose(
    sections: Sequence[Section], experiments: Sequence[Manifest], paired: bool = False, most_rows: int | None = None
) -> list[Part]:
    """`paired` adds the comparisons behind each verdict, and the scores over problems."""
    verdicts = [Verdict(section) for section in sections]
    parts = [part for experiment in experiments for part in _findings(experiment)]
    parts += [_results(verdict, paired, most_rows) for verdict in verdicts]
    if notes := dict.fromkeys(printable(f"{note}.") for experiment in experiments for note in experiment.notes):
        parts.insert(0, Part("Inputs", [], list(notes)))
    return parts + [_overall(protocol, suite) for protocol, suite in suites_of(verdicts if paired else []).items()]
