"""Fills gaps and standardizes, with statistics that the validation rows have no part in."""

import numpy as np

from gsbench.core.errors import InputError


def _standardize(training: np.ndarray, *others: np.ndarray) -> bool:
    """Scales one column's splits in place, if it varies in training."""
    splits = (training, *others)
    low, high = np.fmin.reduce(training), np.fmax.reduce(training)  # These pass over NaN.
    if not low < high:
        return False
    gaps = [np.isnan(split) for split in splits]
    median = np.median(training[~gaps[0]]) if any(map(np.any, gaps)) else 0
    for split, missing in zip(splits, gaps, strict=True):
        split[missing] = median
        split *= 1 / max(-low, high)  # Keeps the squares of huge and tiny values finite.
    mean = training.mean()
    for split in splits:
        split -= mean
    deviation = np.sqrt(np.einsum("r,r", training, training) / len(training))
    for split in splits:
        split /= deviation
    return True


def standardized_by(training: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """`training` and then each of `others`, all `[rows, columns]`, on the scale of `training`.

    A NaN becomes the training median. A column that does not vary in training is left out.
    """
    splits = [split.T.copy() for split in (training, *others)]
    varies = [_standardize(*columns) for columns in zip(*splits, strict=True)]
    if not any(varies):
        raise InputError("the training rows are all alike. Set a smaller `validation`.")
    return [(split if all(varies) else split[varies]).T for split in splits]
