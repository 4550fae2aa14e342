"""Every class of the pytorch_optimizer package, by name, against the plain loop in which it runs."""

import inspect

import plain_cases
import pytest
import pytorch_optimizer
import torch
from plain_loop import plain_run
from test_plain_loop import engine

from gsbench.core.randomness import seed_of, seeded

pytestmark = pytest.mark.filterwarnings("ignore")

RATE = 0.01
# These drive the model itself or a group of processes, so no loop over parameters runs them.
LEFT_OUT = {"AdaLOMO", "LOMO", "GSAM", "WSAM", "DeMo", "DistributedMuon"}
CLASSES = {
    name: cls
    for name, cls in sorted(vars(pytorch_optimizer).items())
    if inspect.isclass(cls) and issubclass(cls, torch.optim.Optimizer) and name not in LEFT_OUT
    if cls.__module__.startswith("pytorch_optimizer")
}
NEEDED = {"base_optimizer": "torch.optim.SGD", "optimizer": "torch.optim.SGD", "num_iterations": 8, "num_data": 24}


def settings_of(name):
    if name == "FAdam":
        return {"momentum_dtype": "torch.float64", "fim_dtype": "torch.float64"}
    parameters = inspect.signature(CLASSES[name]).parameters.values()
    return {item.name: NEEDED[item.name] for item in parameters if item.name in NEEDED and item.default is item.empty}


def made(name, model):
    cls, objects = CLASSES[name], {"torch.optim.SGD": torch.optim.SGD, "torch.float64": torch.float64}
    settings = {key: objects.get(value, value) for key, value in settings_of(name).items()}
    first, *others = inspect.signature(cls).parameters.values()
    if first.name == "optimizer":
        return cls(settings.pop("optimizer")(model.parameters(), lr=RATE), **settings)
    settings |= {"lr": RATE} if any(item.name == "lr" or item.kind is item.VAR_KEYWORD for item in others) else {}
    if "Muon" in name or name == "AdaGO":
        groups = [
            {"params": [p for p in model.parameters() if p.ndim == ndim], "use_muon": ndim == 2} for ndim in (2, 1)
        ]
        return cls(groups, **settings)
    return cls(model if first.name == "model" else list(model.parameters()), **settings)


def plain_loss(name, problem, seed):
    for style in ("both", "backward", "graph"):
        try:
            with seeded(seed_of(seed, 0), "cpu"):
                return plain_run(problem, seed, lambda model: [made(name, model)], style=style)
        except (RuntimeError, TypeError) as error:
            reason = error
    raise reason


@pytest.mark.parametrize("name", CLASSES)
def test_the_class_runs_by_name_and_equals_its_plain_loop(name):
    model = "OnlyMatrices" if name == "SpectralSphere" else "Exact"
    runs = engine(model, {"name": f"pytorch_optimizer.{name}", "lr": RATE} | settings_of(name), metrics=["objective"])
    assert [own.error for own in runs] == [None, None]
    for own in runs:
        expected = plain_loss(name, getattr(plain_cases, model)(), own.seed)
        assert own.curve["objective"][-1] == pytest.approx(expected, rel=1e-7)
