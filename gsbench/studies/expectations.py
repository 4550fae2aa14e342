"""A recipe's `expect:` block, held against its results."""

from collections.abc import Iterator

from gsbench.analysis.groups import sections_of
from gsbench.analysis.summary import summarize
from gsbench.core.errors import suggest
from gsbench.planning.plan import Plan
from gsbench.recipe.messages import complaint
from gsbench.results.collection import Results


def check_expectations_apply(plan: Plan) -> None:
    for expectation in plan.recipe.expect:
        if not plan.labels(expectation.optimizer):
            hint = suggest(expectation.optimizer, (entry.label for entry in plan.entries))
            raise complaint(plan.document, "expect", "", f"no optimizer is labelled '{expectation.optimizer}'. {hint}")
        if expectation.measure in ("cost_to_target", "reached_share") and plan.target is None:
            raise complaint(plan.document, "expect", "", f"{expectation.measure} needs a `target`; add one")


def judge(plan: Plan, results: Results) -> Iterator[tuple[bool, str]]:
    """Whether each expectation holds, for each setting that it names, with a sentence that says so."""
    for expectation in plan.recipe.expect:
        (section,) = sections_of(results.runs)
        labels = plan.labels(expectation.optimizer)
        for group in (group for group in section.groups if group.label in labels):
            row = summarize(group, section)
            value = {
                "final_objective": row.final.median,
                "cost_to_target": row.cost.median if row.cost else float("nan"),
                "reached_share": row.reached / row.runs,
                "diverged_share": row.diverged / row.runs,
            }[expectation.measure]
            for word, bound in (("below", expectation.below), ("above", expectation.above)):
                if bound is not None:
                    holds = value < bound if word == "below" else value > bound
                    yield (holds, f"{group.name}: {expectation.measure} is {value:.4g}, expected {word} {bound:g}")
