"""The page's key: what the words in its tables mean."""

import re
from collections.abc import Sequence

from gsbench.reporting.document import Part

_TERMS = {
    "curvature": "How fast the gradient changes: the larger of the top Hessian eigenvalue and the change along a step. "
    "With α = 0 the problem is L-smooth, and with α = 1 it is (L₀, L₁)-smooth.",
    "bias": "The angle between a method's mean step and the full gradient.",
    "equal tuning": "Each method was tuned with the same effort, on other seeds than those shown.",
    "the recipe's settings": "Each method ran as the recipe gives it, without tuning.",
    "suggested settings": "Each method ran with the settings that follow from the probe's constants.",
    "to target": "The cost at which a run first meets the target, as a median over seeds.",
    "reached": "How many runs met the target within the budget.",
    "diverged": "Runs whose objective blew up. They count as the worst in every result, and are never dropped.",
    "failed": "Runs that ended with an error.",
    "never": "No run met the target within the budget.",
    "most never": "Some runs met the target, but fewer than half, so there is no median cost.",
    "half never": "Just half of the runs met the target, so there is no median cost.",
    "∞": "The budget or a divergence leaves this end of the interval open.",
    "n/a": "The budget cut off too many runs for an estimate. The interval still bounds it.",
    "B / A": "How many times more the second method spends than the first. Above 1, the first is faster.",
    "B − A": "How much lower the first method ends than the second.",
    "A − B": "How much higher the first method ends than the second.",
    "studies": "Independent repeats of the whole tuning, each with its own trials and seeds.",
    "held": "Settings that tuning left as they were.",
    "won-lost-tied": "On how many seeds the first method did better than the second, worse, and the same.",
    "p (Holm)": "The paired test's p-value, corrected for the number of pairs. A winner needs it below 0.05.",
    "stable lr": "The unbroken range of learning rates around the best in which no seed diverged and little was lost.",
    "score": "From 0 to 1: how close a method comes to the cheapest, as a mean over seeds and problems.",
}


def glossary(parts: Sequence[Part]) -> dict[str, str]:
    """The terms that the tables of `parts` use, with their meanings."""
    tables = [table for part in parts for table in part.tables]
    lines = [cells for table in tables for cells in ([table.title], table.headers, *table.texts)]
    text = "\n".join(cell for cells in lines for cell in cells)
    return {term: meaning for term, meaning in _TERMS.items() if re.search(rf"(?<!\w){re.escape(term)}(?!\w)", text)}
