import numpy as np
import pytest
from pydantic import ValidationError

from gsbench.core.schedule import Schedule


@pytest.mark.parametrize(
    ("settings", "factors"),
    [
        ({"name": "linear"}, [1, 0.8, 0.6, 0.4, 0.2, 0]),
        ({"name": "linear", "floor": 0.5}, [1, 0.9, 0.8, 0.7, 0.6, 0.5]),
        ({"name": "wsd", "warmup_steps": 2}, [0.5, 1, 1, 1, 1, 0]),
        ({"name": "wsd", "warmup_share": 0.4, "decay_share": 0.4, "floor": 0.1}, [0, 0.5, 1, 1, 0.55, 0.1]),
        ({"name": "warmup", "warmup_share": 0.8}, [0, 0.25, 0.5, 0.75, 1, 1]),
        ({"name": "power", "exponent": 1, "floor": 0.25}, [1, 1 / 2, 1 / 3, 1 / 4, 1 / 4, 1 / 4]),
        ({"name": "cosine", "floor": 0.1}, 0.55 + 0.45 * np.cos(np.linspace(0, np.pi, 6))),
    ],
)
def test_factors_over_five_steps(settings, factors):
    assert [Schedule(**settings).factor(step, step / 5) for step in range(6)] == pytest.approx(factors)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "cosine", "warmup_steps": 5, "warmup_share": 0.1}, "not both"),
        ({"floor": 0.1}, "rate that falls"),
        ({"name": "cosine", "decay_share": 0.1}, "belongs to"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        Schedule(**settings)
