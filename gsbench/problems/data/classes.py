"""Numbers the classes of a column of labels."""

import numpy as np

from gsbench.core.errors import InputError

_NEGATIVE = {"-", "none", "no", "n", "false", "neg", "negative", "nein", "non", "absent"}
_SHOWN = 8


def listed(labels: list[str]) -> str:
    """The first few labels, for a message."""
    return ", ".join(labels[:_SHOWN] if len(labels) <= _SHOWN else [*labels[:_SHOWN], "…"])


def numbered_classes(targets: np.ndarray, source: str) -> tuple[list[str], np.ndarray]:
    """The labels, sorted but with a negative one such as `no` first, and each row's index among them.

    Args:
        targets: Numbers or text.
        source: The file, for messages.
    """
    values, codes, counts = np.unique(targets, return_inverse=True, return_counts=True)
    labels = [f"{value:.12g}" if isinstance(value, float) else value for value in values.tolist()]
    if len(labels) < 2:
        raise InputError(f"{source}: every row has the label {labels[0]}, but classification needs two or more.")
    if len(labels) > 2 and np.sum(counts > 1) == 2:
        stray = listed([label for label, count in zip(labels, counts, strict=True) if count == 1])
        raise InputError(f"{source}: beside two classes, some labels occur in one row only: {stray}. Mend those rows.")
    is_measured = values.dtype.kind == "f" and len(labels) > 20 and (values != values.round()).any()
    if is_measured or len(labels) > max(2, len(targets) / 2):
        raise InputError(
            f"{source}: the target has {len(labels)} different values ({listed(labels)}), so these are not classes. "
            "For a quantity, use `quartic_regression` or `dro`."
        )
    order = np.arange(len(labels))
    if values.dtype.kind != "f":
        order = np.array(sorted(order, key=lambda i: (labels[i].casefold() not in _NEGATIVE, labels[i].casefold())))
    return [labels[index] for index in order], np.argsort(order)[codes]
