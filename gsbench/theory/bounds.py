"""How many iterations the theorems ask for. `gap` is f(w₀) − f*."""

import math
from typing import Literal

from gsbench.theory.step_sizes import noise_settings


def theorem1_regime(rho: float, beta: float) -> Literal["polynomial", "linear", "two-phase"]:
    """Which of eqs. 7, 8 and 9 applies: β below, at or above 2 − ρ."""
    if math.isclose(beta, 2 - rho, abs_tol=1e-12):
        return "linear"
    return "polynomial" if beta < 2 - rho else "two-phase"


def theorem1_iterations(L0: float, L1: float, mu: float, rho: float, beta: float, epsilon: float, gap: float) -> float:
    """AN-GD's iterations to a gap of `epsilon`.

    In the two-phase regime (eq. 9) this is an order only, with no constant, and it counts from the
    start of the second phase.
    """
    smoothness = 8 * (L0 + L1) + 1
    slack = 2 - beta - rho
    regime = theorem1_regime(rho, beta)
    if regime == "linear":
        factor = math.pow(2, 1 - beta / rho) * smoothness / (mu * math.pow(mu * epsilon, beta / rho))
        return factor * math.log(gap / epsilon)
    if regime == "two-phase":
        return beta / -slack * math.log(1 / epsilon)
    return max(
        8 * rho * smoothness / (slack * math.pow(2 * mu, 2 / rho) * math.pow(epsilon, (2 - rho) / rho)),
        math.pow(gap / epsilon, slack / rho) / (math.pow(2, slack / (2 - beta)) - 1),
    )


def theorem2_iterations(
    L0: float, L1: float, tau1: float, tau2: float, beta: float, epsilon: float, gap: float
) -> float:
    """IAN-SGD's iterations to a gradient norm of `epsilon`, with probability 1/2 (eq. 17)."""
    delta = noise_settings(tau1, tau2)["delta"]
    spread = 2 * tau1**2 + 1
    scale = gap + (L0 + L1) * (1 + 4 * tau2**2) ** 2 / 2
    return scale * max(
        256 * scale / epsilon**4,
        64 * L1 * spread * math.pow((2 + 2 * tau1) / (1 - tau1), beta) / math.pow(epsilon, 2 - beta),
        spread * (64 * (L0 + L1) + 128 * L1 * math.pow(2 * delta, beta)) / epsilon**2,
    )
