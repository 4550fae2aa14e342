import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gsbench.core.norm import global_norm


@pytest.mark.parametrize("lanes", [False, True])
def test_is_accurate_on_100_million_values(lanes):
    # Equal entries are the hard case: their rounding errors all lean one way.
    values = torch.full((1, 1, 100_000_000), 0.1)
    exact = float(values[0, 0, 0]) * 10_000
    assert float(global_norm([values], lanes)) == pytest.approx(exact, rel=1e-6)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(
        [(torch.float32, e) for e in (-30, -25, -20, 0, 19, 20, 30)] + [(torch.float64, e) for e in (-250, 0, 250)]
    ),
    st.lists(st.integers(1, 9000), min_size=1, max_size=4),
)
def test_matches_hypot_at_any_scale(scale, sizes):
    rng = torch.Generator().manual_seed(0)
    parts = [torch.randn(size, generator=rng, dtype=scale[0]) * 10.0 ** scale[1] for size in sizes]
    exact = math.hypot(*torch.cat(parts).tolist())
    assert float(global_norm(parts)) == pytest.approx(exact, rel=1e-6, abs=0)
    assert float(global_norm([torch.cat(parts).view(1, 1, -1)], lanes=True)) == pytest.approx(exact, rel=1e-6, abs=0)


def test_an_extreme_lane_leaves_the_others_bit_for_bit():
    lanes = torch.randn(1, 5, 100)
    before = global_norm([lanes], lanes=True)
    lanes[0, 1], lanes[0, 2], lanes[0, 3] = 1e20, math.nan, 0
    after = global_norm([lanes], lanes=True).flatten()
    assert after[[0, 4]].tolist() == before.flatten()[[0, 4]].tolist()
    assert after[1] == pytest.approx(1e21)
    assert after[2].isnan()
    assert after[3] == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_off_the_cpu_no_value_is_read(dtype):
    parts = [torch.empty(3, 4, dtype=dtype, device="meta"), torch.empty(5, dtype=dtype, device="meta")]
    assert global_norm(parts).shape == ()


def test_takes_channels_last_and_half_precision():
    weight = torch.randn(32, 32, 3, 3).to(memory_format=torch.channels_last)
    assert float(global_norm([weight])) == pytest.approx(float(weight.double().norm()), rel=1e-6)
    assert float(global_norm([torch.full((10_000,), 300.0, dtype=torch.float16)])) == 30_000
