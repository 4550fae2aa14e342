"""What a report leads with."""

from collections.abc import Sequence

from gsbench.analysis.groups import PROTOCOLS
from gsbench.reporting.document import Part


def protocol_of(part: Part) -> str | None:
    return part.verdict.section.first.protocol if part.verdict else None


def problem_of(part: Part) -> str:
    """The part's title without its protocol, which a caption can say once for all problems."""
    suffix = PROTOCOLS.get(protocol_of(part) or "", "tuning")
    return part.title.replace(f", {suffix}", "")


def prominence(part: Part) -> tuple[int, bool]:
    """Sorts notes on the inputs first, then a probe, conclusions over all problems, results and details.

    Within each, equal tuning leads.
    """
    kinds = [not part.tables and not part.probe, part.probe, part.suite, part.verdict, True]
    untuned = protocol_of(part) != "tuned" if part.verdict else PROTOCOLS["tuned"] not in part.title
    return list(map(bool, kinds)).index(True), untuned


def main_parts(parts: Sequence[Part]) -> list[Part]:
    """The parts whose table and figure a paper would print: a probe, or each problem under the fairest protocol."""
    ordered = [part for part in sorted(parts, key=prominence) if part.probe or part.verdict]
    if not ordered or ordered[0].probe:
        return ordered[:1]
    return [part for part in ordered if protocol_of(part) == protocol_of(ordered[0])]
