"""Contract checks for plug-ins. Every built-in rule and problem passes them."""

from gsbench.testing.problems import check_problem
from gsbench.testing.rules import check_rule

__all__ = ["check_problem", "check_rule"]
