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
    """Sorts a probe's findings first, then conclusions over all problems, results and details. Equal tuning leads."""
    untuned = protocol_of(part) != "tuned" if part.verdict else PROTOCOLS["tuned"] not in part.title
    return 0 if part.probe else 2 if part.verdict else 1 if part.headline else 3, untuned


def main_parts(parts: Sequence[Part]) -> list[Part]:
    """The parts whose table and figure a paper would print: a probe, or each problem under the fairest protocol."""
    ordered = [part for part in sorted(parts, key=prominence) if part.probe or part.verdict]
    if not ordered or ordered[0].probe:
        return ordered[:1]
    return [part for part in ordered if protocol_of(part) == protocol_of(ordered[0])]
