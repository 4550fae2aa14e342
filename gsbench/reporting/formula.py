"""Text with mathematics, which each output typesets as well as it can."""

import html
import re
from dataclasses import dataclass

from gsbench.results.stats.wording import number

_GREEK = {"α": "alpha", "ρ": "rho", "μ": "mu", "τ": "tau"}
_TEX = {"‖": r"\Vert ", "∇": r"\nabla ", "−": "-", "×": r"{\times}", "·": r"\cdot ", "≤": r"\leq ", "≥": r"\geq "}


@dataclass(frozen=True)
class Formula:
    """gsbench's own text, with mathematics between dollar signs. A plain `str` may be a user's, and stays text.

    Symbols are written in Unicode, and exponents and indices as `^{...}` and `_{...}`.
    """

    source: str

    @property
    def _bare(self) -> str:
        return self.source.replace("$", "").replace("{,}", ",")

    def __str__(self) -> str:
        """With the constants spelt as recipes and JSON spell them."""
        return re.sub(r"\^(?=\{\*)|_(?=\{)|[{}]", "", self._bare).translate(str.maketrans(_GREEK))

    def __html__(self) -> str:
        raised = re.sub(r"\^\{(.*?)\}", r"<sup>\1</sup>", html.escape(self._bare, quote=False))
        return re.sub(r"_\{(.*?)\}", r"<sub>\1</sub>", raised)

    @property
    def tex(self) -> str:
        """For LaTeX and matplotlib alike."""
        commands = str.maketrans(_TEX | {letter: f"\\{name} " for letter, name in _GREEK.items()})
        return self.source.translate(commands)


Label = str | Formula


def math_number(value: float, digits: int = 3) -> str:
    """A number for the mathematics of a `Formula`, with a real power of ten."""
    mantissa, _, exponent = number(value, digits).partition("e")
    if not exponent:
        return mantissa.replace(",", "{,}")
    return f"10^{{{exponent}}}" if mantissa == "1" else f"{mantissa}×10^{{{exponent}}}"
