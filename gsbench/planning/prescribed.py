"""Settings that a recipe takes from the theorems in place of numbers."""

import inspect
from collections.abc import Callable
from typing import Any

from gsbench import theory
from gsbench.core.errors import suggest
from gsbench.core.rule import Rule
from gsbench.core.settings import parse_number

_THEOREMS: dict[str, Callable[..., float | dict[str, float]]] = {
    "theorem1": theory.theorem1_rate,
    "proposition1": theory.proposition1_rate,
    "theorem2": theory.theorem2_settings,
    "lemma3": theory.lemma3_settings,
}


def _from_theorem(request: dict[str, Any], settings: dict[str, Any]) -> dict[str, float]:
    name = str(request["theory"])
    if name not in _THEOREMS:
        raise ValueError(f"unknown theory '{name}'. {suggest(name, _THEOREMS)}")
    needed = list(inspect.signature(_THEOREMS[name]).parameters)
    if unknown := [key for key in request if key not in (*needed, "theory")]:
        raise ValueError(f"{name} takes no '{unknown[0]}'. {suggest(unknown[0], needed)}")
    constants = settings | request
    if missing := [key for key in needed if constants.get(key) is None]:
        raise ValueError(f"{name} also needs {', '.join(missing)}")
    result = _THEOREMS[name](*(parse_number(str(constants[key])) for key in needed))
    return result if isinstance(result, dict) else {"lr": result}


def with_theory(rule: type[Rule], values: dict[str, Any]) -> dict[str, Any]:
    """Replaces `lr: {theory: ...}`, `tau1` and `tau2` by the settings that they prescribe."""
    takes_noise = "norm_scale" in rule.model_fields
    noise = {key: parse_number(str(values[key])) for key in ("tau1", "tau2") if takes_noise and key in values}
    plain = {key: value for key, value in values.items() if key not in noise}
    derived: dict[str, float] = {}
    if noise:
        settings = theory.noise_settings(noise.get("tau1", 0), noise.get("tau2", 0))
        derived = {key: settings[key] for tau, key in (("tau1", "norm_scale"), ("tau2", "delta")) if tau in noise}
        if both := [key for key in derived if key in plain]:
            raise ValueError(f"tau1 and tau2 set norm_scale and delta; remove `{both[0]}` or them")
    if isinstance(request := values.get("lr"), dict) and "theory" in request:
        default_beta = {"beta": rule.model_fields["beta"].default} if "beta" in rule.model_fields else {}
        derived |= _from_theorem(request, default_beta | values)
        if unusable := [key for key in derived if key not in rule.model_fields]:
            raise ValueError(f"{request['theory']} sets `{unusable[0]}`, which this optimizer does not have")
    return plain | derived
