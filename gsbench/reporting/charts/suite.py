"""A suite's performance profile."""

import numpy as np

from gsbench.reporting.charts.chart import SHARE_RANGE, Chart, Palette, Trace
from gsbench.results.stats.suite import LARGEST_RATIO, Suite
from gsbench.results.stats.wording import printable


def profile_chart(title: str, suite: Suite, palette: Palette, most: int) -> Chart:
    """The profiles of the `most` methods that score best."""
    protocol = suite.problems[0].verdict.section.first.protocol
    chart = Chart(f"profile-{protocol}", title, "cost over the least of any method", "share of the suite")
    chart.x_range = (1, LARGEST_RATIO)
    chart.y_range = SHARE_RANGE
    for label, score in list(suite.scores.items())[:most]:
        ratios, shares = suite.profile(label)
        within = ratios <= LARGEST_RATIO
        x = np.append(ratios[within], LARGEST_RATIO)
        y = np.append(shares[within], shares[within][-1])
        remark = (
            f"{score.value:.2f}, missing on {len(gaps)}" if (gaps := suite.missing(label)) else f"{score.value:.2f}"
        )
        chart.traces.append(Trace(printable(label), x, y, palette[label], "steps", remark=remark))
    chart.caption = (
        f"Performance profile over {len(suite.scored)} problems: the share of their seeds on which a method reaches "
        "the target within a given multiple of the least cost. The legend gives each score, which is the mean height."
    )
    if len(suite.scores) > most:
        chart.caption += f" The best {most} of {len(suite.scores)} methods are drawn."
    return chart
