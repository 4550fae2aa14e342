"""A suite's performance profile."""

import numpy as np

from gsbench.analysis.suite import LARGEST_RATIO, Suite
from gsbench.analysis.wording import printable
from gsbench.reporting.chart import SHARE_RANGE, Chart, Trace
from gsbench.reporting.palette import Palette


def profile_chart(title: str, suite: Suite, palette: Palette, most: int) -> Chart:
    """The profiles of the `most` methods that score best."""
    protocol = suite.contests[0].verdict.section.first.protocol
    chart = Chart(f"profile-{protocol}", title, "cost over the least of any method", "share of the suite")
    chart.x_range, chart.y_range = (1, LARGEST_RATIO), SHARE_RANGE
    for label, score in list(suite.scores.items())[:most]:
        ratios, shares = suite.profile(label)
        within = ratios <= LARGEST_RATIO
        x, y = np.append(ratios[within], LARGEST_RATIO), np.append(shares[within], shares[within][-1])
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
