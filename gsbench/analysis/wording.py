"""Numbers and settings as people read them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any


def number(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else "∞" if value > 0 else "-∞"
    text = f"{value:.{digits}g}"
    if 1000 <= abs(float(text)) < 1e7:
        return f"{float(text):,.0f}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def setting_text(value: Any, digits: int = 4) -> str:
    if isinstance(value, Mapping):
        return "(" + ", ".join(f"{key} {setting_text(item, digits)}" for key, item in value.items()) + ")"
    if isinstance(value, list | tuple):
        return "(" + ", ".join(setting_text(item, digits) for item in value) + ")"
    if isinstance(value, float):
        return number(value, digits).replace(",", "")
    return "none" if value is None else str(value)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def differences(records: Sequence[Mapping[str, Any]]) -> list[str]:
    """For each record, the entries in which the records differ, with the digits to tell them apart."""
    keys = dict.fromkeys(key for record in records for key in record)
    differing = [key for key in keys if any(record.get(key) != records[0].get(key) for record in records)]
    for digits in (3, 6, 17):
        texts = [
            ", ".join(f"{key}={setting_text(record[key], digits)}" for key in differing if key in record)
            for record in records
        ]
        if len(set(texts)) == len(texts):
            break
    return texts
