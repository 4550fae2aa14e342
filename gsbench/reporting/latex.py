"""Tables as LaTeX that needs only booktabs, and fits a plain article's page."""

import unicodedata
from collections.abc import Sequence

from gsbench.reporting.document import Part
from gsbench.reporting.table import Table

_SPELLINGS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    **{character: f"${character}$" for character in "<>"},
    **{"≤": r"$\le$", "≥": r"$\ge$", "∞": r"$\infty$", "×": r"$\times$", "·": r"$\cdot$", "−": "$-$"},
    **{"‖": r"$\|$", "∇": r"$\nabla$", "′": "$'$", "λ": r"$\lambda$", "Λ": r"$\Lambda$", "ℓ": r"$\ell$"},
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθικμνξπρστυφχψω"},
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].title()}$" for letter in "ΓΔΘΞΠΣΦΨΩ"},
    **{raised: f"$^{plain}$" for raised, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-", strict=True)},
    **{lowered: f"$_{plain}$" for lowered, plain in zip("₀₁₂₃₄₅₆₇₈₉₊₋", "0123456789+-", strict=True)},
}
_KNOWN_TO_PDFLATEX = set("áàâäãåçéèêëíìîïñóòôöõúùûüýÿčćěğıłńňőřśşšűźżžßøæœ–—‘’“”…°±µ§")
# Of \footnotesize text, in the 345 points of the article class.
_CHARACTERS_ACROSS = 80


def _character(character: str) -> str:
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if character.isascii() or character.lower() in _KNOWN_TO_PDFLATEX:
        return character
    # XeLaTeX and LuaLaTeX take any character, where pdfLaTeX would stop.
    return rf"{{\ifdefined\Umathchar {character}\else[U+{ord(character):04X}]\fi}}"


def _text(text: str) -> str:
    return "".join(map(_character, text))


def _column_types(table: Table) -> str:
    """The widest column of words wraps, if the table would not fit otherwise."""
    widths = table.widths
    types = ["l" if index < table.text_columns else "r" for index in range(len(widths))]
    if (excess := sum(widths) - _CHARACTERS_ACROSS) > 0:
        widest = max(range(table.text_columns), key=widths.__getitem__)
        words = " ".join(cells[widest] for cells in (table.headers, *table.texts)).split()
        characters = max(widths[widest] - excess - 2, 1.1 * max(map(len, words)))
        types[widest] = rf"p{{{characters / _CHARACTERS_ACROSS:.2f}\linewidth}}"
    return "".join(types)


def _table(table: Table) -> str:
    # tabulate's own booktabs style would escape the bold cells.
    rules = iter([r"\toprule", r"\midrule", r"\bottomrule"])
    _, *lines = table.tabulated("latex_raw", _text, r"\textbf{%s}").splitlines()
    return "\n".join(
        [
            r"\begin{center}\footnotesize\setlength{\tabcolsep}{4pt}",
            *[_text(table.title) + r"\par\nopagebreak\smallskip"] * bool(table.title),
            rf"\begin{{tabular}}{{{_column_types(table)}}}",
            *(next(rules) if line == r"\hline" else line for line in lines),
            r"\end{center}",
        ]
    )


def latex(parts: Sequence[Part]) -> str:
    blocks = [r"% Needs \usepackage{booktabs}. Brackets are 95% intervals, unless a note says otherwise."]
    for part in parts:
        blocks += map(_table, part.tables)
        blocks += [rf"{{\footnotesize\noindent {_text(note)}\par}}" for note in part.notes]
    return "\n\n".join(blocks) + "\n"
