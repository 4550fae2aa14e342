"""Any text as LaTeX that pdfLaTeX accepts without a package."""

import unicodedata

_SPELLINGS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    **{character: f"${character}$" for character in "<>"},
    **{"≤": r"$\le$", "≥": r"$\ge$", "∞": r"$\infty$", "×": r"$\times$", "·": r"$\cdot$", "−": "$-$"},
    **{"‖": r"$\|$", "∇": r"$\nabla$", "′": "$'$", "λ": r"$\lambda$", "Λ": r"$\Lambda$", "ℓ": r"$\ell$"},
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθικμνξπρστυφχψω"},
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].title()}$" for letter in "ΓΔΘΞΠΣΦΨΩ"},
    **{raised: f"$^{plain}$" for raised, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-", strict=True)},
    **{lowered: f"$_{plain}$" for lowered, plain in zip("₀₁₂₃₄₅₆₇₈₉₊₋", "0123456789+-", strict=True)},
}
_KNOWN_TO_PDFLATEX = set("áàâäãåçéèêëíìîïñóòôöõúùûüýÿčćěğıłńňőřśşšűźżžßøæœ–—‘’“”…°±µ§")


def _character(character: str) -> str:
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if character.isascii() or character.lower() in _KNOWN_TO_PDFLATEX:
        return character
    # XeLaTeX and LuaLaTeX take any character, where pdfLaTeX would stop.
    return rf"{{\ifdefined\Umathchar {character}\else[U+{ord(character):04X}]\fi}}"


def escaped(text: str) -> str:
    """LaTeX that prints `text` as it is."""
    return "".join(map(_character, text))
