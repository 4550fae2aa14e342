"""Results as Python users get them: with verdicts, data frames and a short display."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gsbench.analysis.groups import Section, sections_of, tuned_name
from gsbench.reporting.document import Part, compose
from gsbench.reporting.suite_summary import suite_records
from gsbench.reporting.tables import summary_records
from gsbench.results import collection

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_ROWS_IN_A_NOTEBOOK = 20
_HEADLINES_IN_A_REPR = 4


def _frame(records: Iterable[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    return pd.json_normalize(list(records), sep="_")


@dataclass(repr=False, eq=False)
class Results(collection.Results):
    """What `run`, `sweep`, `compare`, `probe` and `load` return.

    Attributes:
        runs: One record for each setting and seed, with its curve.
        experiments: What each command ran and found.
        recipes: What a sweep, a comparison or a probe found, ready to run: one recipe for each problem.
        failures: Each distinct error that a run or a tuning trial met.
        expectations: For each bound under `expect`, whether it holds and a sentence that says so.
        forecasts: After a dry run, what each recipe would run and the seconds that this should take.
    """

    recipes: list[Path] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    expectations: list[tuple[bool, str]] = field(default_factory=list)
    forecasts: list[dict[str, Any]] = field(default_factory=list)

    @cached_property
    def sections(self) -> list[Section]:
        """The runs, sorted into the sets that can be compared."""
        return sections_of(self.runs)

    @property
    def recipe(self) -> Path | None:
        """The first of `recipes`, if there is one."""
        return self.recipes[0] if self.recipes else None

    @property
    def ok(self) -> bool:
        """Whether nothing failed and every expectation holds. A diverged run is a result, not a failure."""
        return not self.failures and all(holds for holds, _ in self.expectations)

    def parts(self, paired: bool = True, most_rows: int | None = None) -> list[Part]:
        """The tables, notes and headlines, as every output shows them."""
        return compose(self.sections, self.experiments, paired, most_rows)

    @cached_property
    def _parts(self) -> list[Part]:
        return self.parts(most_rows=_ROWS_IN_A_NOTEBOOK)

    def summary(self) -> "pd.DataFrame":
        """One row per setting: medians with their intervals, and how many runs reached the target or diverged."""
        return _frame(record for part in self._parts if part.verdict for record in summary_records(part.verdict))

    def verdicts(self) -> "pd.DataFrame":
        """One row per pair of methods and problem, with the winner, its interval and the verdict as a sentence."""
        return _frame(record for part in self._parts if part.verdict for record in part.verdict.as_json())

    def scores(self) -> "pd.DataFrame":
        """One row per method, with its score over the problems of a suite and its points on each."""
        return _frame(record for part in self._parts if part.suite for record in suite_records(part.suite))

    def trials(self) -> "pd.DataFrame":
        """One row per tuning trial of a sweep or a comparison."""
        return _frame(
            {"recipe": tuning.recipe, "label": tuned_name(tuning), "study": index} | asdict(trial)
            for part in self._parts
            for tuning in part.tuning
            for index, study in enumerate(tuning.studies)
            for trial in study.trials
        )

    def probe_points(self) -> "pd.DataFrame":
        """One row per point that a probe measured."""
        return _frame(
            {"problem": part.probe.problem["name"]} | dict(zip(part.probe.points, values, strict=True))
            for part in self._parts
            if part.probe
            for values in zip(*part.probe.points.values(), strict=True)
        )

    def plot(
        self,
        what: str | None = None,
        *,
        ax: "Axes | None" = None,
        cost: str | None = None,
        problem: str | None = None,
        protocol: str | None = None,
    ) -> "Axes":
        """Draw one of the report's charts in the current matplotlib style, and return the axes.

        Args:
            what: A metric such as `grad_norm`, or a chart such as `reached`, `rate-sensitivity`, `by-batch_size` or
                `smoothness`. The default is the chart that the report leads with.
            ax: The axes to draw on. The default is a new pyplot figure.
            cost: The unit on the x axis of a curve. The default is the budget's.
            problem: Which problem, if there are several.
            protocol: `tuned`, `recipe` or `suggested`. The default is `tuned` where there are such runs.
        """
        from gsbench.reporting.plot import chosen_chart, plot

        return plot(chosen_chart(self.parts(), what, cost, problem, protocol), ax)

    def __repr__(self) -> str:
        if self.forecasts:
            return "\n".join(["<gsbench.Results of a dry run>", *map(str, self.forecasts)])
        headlines = [f"  {part.title}: {part.headline}" for part in self._parts if part.headline]
        problems = len({run.context for run in self.runs})
        counts = f"runs={len(self.runs)}, methods={len({run.label for run in self.runs})}, problems={problems}"
        return "\n".join([f"<gsbench.Results {counts}>", *headlines[-_HEADLINES_IN_A_REPR:]])

    def _repr_html_(self) -> str:
        blocks = []
        for part in self._parts:
            blocks += [f"<p><b>{escape(part.headline)}</b></p>"] if part.headline else []
            for table in part.tables:
                blocks += [f"<p>{escape(table.title)}</p>", table.tabulated("unsafehtml", escape, "<b>%s</b>")]
            blocks += [f"<p><small>{escape(note)}</small></p>" for note in part.notes]
        # These classes keep a notebook from reading a label's dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


def load(*paths: str | Path, columns: Collection[str] | None = None) -> Results:
    """Read stored results. This does not import torch.

    Args:
        *paths: Results folders and files. The default is `results`.
        columns: Keep only these metrics beside the costs and the objective, to save memory.
    """
    stored = collection.load(*paths, columns=columns)
    return Results(stored.runs, stored.experiments)
