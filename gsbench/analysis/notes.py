"""What a careful colleague would point out beside a table."""

from collections import defaultdict
from collections.abc import Iterator

from gsbench.analysis.curves import cost_to_target
from gsbench.analysis.summary import Row
from gsbench.analysis.verdict import Verdict
from gsbench.analysis.wording import number

_PLAIN_CLIPPERS = {"clip_sgd", "clip_gd", "ian_sgd", "lagged_sgd"}


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _clipping(rows: list[Row]) -> Iterator[str]:
    found: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        shares = {run.clipped_share for run in row.group.measured}
        is_plain = row.group.optimizer["name"] in _PLAIN_CLIPPERS
        if shares == {0}:
            found[f"never fired, so this is {'plain SGD' if is_plain else 'the unclipped method'}"].append(
                row.group.name
            )
        elif shares == {1}:
            found[f"always fired, so this is {'normalized SGD' if is_plain else 'the normalized method'}"].append(
                row.group.name
            )
    return (f"{_listed(names)}: clipping {what}." for what, names in found.items())


def rate_of(row: Row) -> float | None:
    rate = row.group.optimizer.get("normalized_lr", row.group.optimizer.get("lr"))
    return float(rate) if isinstance(rate, float | int) else None


def _within_labels(rows: list[Row]) -> Iterator[str]:
    by_label: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_label[row.group.label].append(row)
    for label, members in by_label.items():
        if len(codes := dict.fromkeys(row.group.optimizer.get("code") for row in members)) > 1:
            yield f"{label}: these rows are from {len(codes)} versions of its code; the newest is {next(iter(codes))}."
            continue
        rates = sorted({rate for row in members if (rate := rate_of(row))})
        best = rate_of(min(members, key=lambda row: row.standing))
        if best and len(rates) > 1 and best in (rates[0], rates[-1]):
            side = "lowest" if best == rates[0] else "highest"
            yield f"{label}: the best rate, {number(best)}, is the {side} tried, on the grid's edge. Extend the grid."


def notes_on(verdict: Verdict) -> list[str]:
    rows, target = verdict.rows, verdict.section.target
    lost = [f"{row.group.name} on {row.diverged} of {row.runs} seeds" for row in rows if row.diverged]
    notes = [f"Diverged: {_listed(lost)}. Those runs count as the worst in every median."] * bool(lost)
    notes += [*_clipping(rows), *_within_labels(rows)]
    fewest = min(row.runs for row in rows)
    if fewest == 1:
        notes.append("One seed only: a difference here may be luck.")
    elif fewest < 6:
        notes.append(f"With {fewest} seeds the brackets are the runs' range, which is less than a 95% interval.")
    if met := {
        run.seed for row in rows for run in row.group.runs if target and not cost_to_target(run, target, "steps")
    }:
        notes.append(f"The start already meets the target on {len(met)} of the seeds, so those are ties.")
    if target and target.get("derived"):
        notes.append(
            "No target was given: this is the tightest level that each working method reaches on 3/4 of seeds."
        )
    if len({(row.group.label, rate_of(row)) for row in rows}) > len({row.group.label for row in rows}):
        notes.append("The best of a grid, chosen on these seeds, looks better than it is; `gsbench sweep` avoids that.")
    return notes
