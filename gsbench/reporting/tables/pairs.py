"""The paired comparisons behind a verdict. Each row is turned as its sentence is, so both show the same number."""

from collections.abc import Sequence

from gsbench.reporting.tables.table import Cell, Number, Table
from gsbench.results.stats.groups import Section, higher_is_better
from gsbench.results.stats.paired import Comparison, Difference, Tally
from gsbench.results.stats.sentences import Oriented, oriented_difference, oriented_ratio
from gsbench.results.stats.wording import measure_title

_TEST_HEADERS = ["won-lost-tied", "p (Holm)", "winner"]


def _cells(item: Comparison, pair: Oriented, test: Comparison | Difference) -> list[Cell]:
    tally = f"{pair.wins}-{pair.losses}-{item.seeds - pair.wins - pair.losses}"
    return [Number(pair.value, pair.interval), tally, Number(test.p, digits=2), test.winner or "none"]


def _basis(comparisons: Sequence[Comparison]) -> str:
    studies = max(item.studies for item in comparisons)
    return f"over {studies} studies" if studies > 1 else "seed by seed"


def _cost_table(comparisons: Sequence[Comparison], section: Section) -> Table:
    headers = ["A vs B", f"{section.unit}, B / A", *_TEST_HEADERS]
    if section.target is None:
        headers.insert(1, "target")
    rows = []
    for item in comparisons:
        pair = oriented_ratio(item)
        own_target = [Number(item.target.value)] if item.target and section.target is None else []
        rows.append([f"{pair.ahead} vs {pair.behind}", *own_target, *_cells(item, pair, item)])
    return Table(f"Cost to the target, {_basis(comparisons)}", headers, rows)


def _difference_table(comparisons: Sequence[Comparison], differences: Sequence[Difference]) -> Table:
    rows = []
    for item, found in zip(comparisons, differences, strict=True):
        pair = oriented_difference(item, found)
        rows.append([f"{pair.ahead} vs {pair.behind}", *_cells(item, pair, found)])
    metric = differences[0].metric
    headers = ["A vs B", "A − B" if higher_is_better(metric) else "B − A", *_TEST_HEADERS]
    return Table(f"Difference in {measure_title(metric)}, {_basis(comparisons)}", headers, rows)


def _share(tally: Tally, seeds: int) -> str:
    return f"{tally.count / seeds:.0%} [{tally.interval[0]:.0%}, {tally.interval[1]:.0%}]"


def _share_table(comparisons: Sequence[Comparison]) -> Table:
    rows = {
        name: [name, _share(item.reached[side], item.seeds), _share(item.diverged[side], item.seeds)]
        for item in comparisons
        for side, name in enumerate((item.a, item.b))
    }
    return Table("Shares of the seeds", ["optimizer", "reached", "diverged"], list(rows.values()))


def comparison_tables(comparisons: Sequence[Comparison], section: Section) -> list[Table]:
    """A table for each question, with the criterion's first, and the shares of seeds if any missed or diverged."""
    if not comparisons:
        return []
    tables = [_difference_table(comparisons, [item.final for item in comparisons])]
    areas = [item.area for item in comparisons if item.area]
    if areas:
        tables.insert(0, _difference_table(comparisons, areas))
    with_target = [item for item in comparisons if item.target]
    if with_target:
        tables.insert(0 if section.criterion == "cost" else len(tables), _cost_table(with_target, section))
    if section.given_target and any(tally.count < item.seeds for item in comparisons for tally in item.reached):
        tables.append(_share_table(comparisons))
    return tables
