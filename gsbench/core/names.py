"""Names as people type them."""

import re

UNITS = ("samples", "gradients", "steps", "epochs", "seconds")
FORMATS = ("markdown", "latex", "csv", "png", "pdf", "svg", "html", "reproduce")


def spelling(name: str) -> str:
    """`IAN-SGD`, `ian_sgd` and `IANSGD` are one name."""
    return re.sub(r"[-_\s]", "", name).lower()
