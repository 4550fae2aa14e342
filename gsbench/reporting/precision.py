"""Gives the numbers in a column of a LaTeX table one precision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gsbench.reporting.formula import Formula, math_number
from gsbench.reporting.table import Number

_DIGITS = 3
_MOST_DIGITS = 6
_MOST_DECIMALS = 4


def _exponent(value: float, digits: int = _DIGITS) -> int:
    """The power of ten of `value`, once that is rounded to `digits`."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])


@dataclass(frozen=True)
class Precision:
    decimals: int
    scientific: bool = False
    """Whether every number has its own power of ten. Otherwise only those too long to write out have one."""

    @classmethod
    def of(cls, column: Sequence[Number]) -> "Precision":
        """Three digits for the smallest value, and up to two more if that tells different values apart."""
        values = {cell.value for cell in column if math.isfinite(cell.value) and cell.value}
        decimals = max((_DIGITS - 1 - _exponent(value) for value in values), default=0)
        scientific = decimals > _MOST_DECIMALS
        options = [cls((_DIGITS - 1 if scientific else max(0, decimals)) + more, scientific) for more in range(3)]
        return max(options, key=lambda option: len({option.spell(Number(value)) for value in values}))

    def _digits(self, value: float, power: int) -> str:
        if not math.isfinite(value):
            return "n/a" if math.isnan(value) else r"$\infty$" if value > 0 else r"$-\infty$"
        decimals = (self.decimals or _DIGITS - 1) if power else self.decimals
        scaled = value / 10.0**power
        if abs(scaled) >= 10 ** (_MOST_DIGITS + 1):  # The far end of an interval, where runs all but diverged.
            own = _exponent(scaled)
            return rf"{scaled / 10.0**own:.1f}${{\times}}10^{{{own}}}$".replace("-", "$-$", scaled < 0)
        return f"{scaled:z,.{decimals}f}".replace("-", "$-$")

    def spell(self, cell: Number) -> tuple[str, str]:
        """The cell's value and its interval as LaTeX. The interval is empty if there is none."""
        if cell.digits and math.isfinite(cell.value):
            return Formula(f"${math_number(cell.value, cell.digits)}$").tex, ""
        power = 0
        if math.isfinite(cell.value) and cell.value:
            exponent = _exponent(cell.value, self.decimals + 1 if self.scientific else _DIGITS)
            too_long = exponent > 0 and exponent + self.decimals >= _MOST_DIGITS + (self.decimals == 0)
            power = exponent if self.scientific or too_long else 0
        scale = rf"${{\times}}10^{{{power}}}$" if power else ""
        value = self._digits(cell.value, power) + scale
        if cell.interval is None:
            return value, ""
        low, high = (self._digits(end, power) for end in cell.interval)
        return value, f"[{low}, {high}]{scale}"
