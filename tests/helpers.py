import json
from pathlib import Path

import numpy as np
import torch
import yaml

import gsbench
from gsbench.core.layout import Layout
from gsbench.core.oracle import MAIN, Batch
from gsbench.core.problem import Placement
from gsbench.core.vector import Lanes
from gsbench.engine.training import Training
from gsbench.plugins.built_in import BUILT_IN
from gsbench.plugins.registry import resolve
from gsbench.results.record import Run, Target

ROOT = Path(__file__).parents[1]
DOUBLE = Placement(dtype=torch.float64)
RULES = list(BUILT_IN["optimizers"])
SMALL = {"name": "phase_retrieval", "dim": 5, "measurements": 60}
CLIPPED = {"name": "clip_sgd", "lr": 0.01, "clip": 10, "batch_size": 8}
AWKWARD_LABELS = ["<script>window.ran=1</script>", "[bold]x", "a_b & 50%", "$", "=1+1", "../x", "_a $b^$ |β| ℓ₂⁻é ✓"]


def rule_class(name):
    return resolve("optimizers", name, Path())[1]


def usable_settings(name, **changes):
    clip = {"clip": 0.5} if "clip" in rule_class(name).model_fields else {}
    return {"lr": 0.01} | clip | changes


def rule(name, **settings):
    return rule_class(name)(**settings)


def recipe(*optimizers, **changes):
    base = {"problem": SMALL, "budget": {"steps": 30}, "evaluations": 6, "seeds": 3, "dtype": "float64"}
    return base | {"threads": 1, "optimizers": list(optimizers or [CLIPPED])} | changes


def write_recipe(*optimizers, path="recipe.yaml", **changes):
    Path(path).write_text(yaml.safe_dump(recipe(*optimizers, **changes), sort_keys=False))
    return path


def run(*optimizers, out="results", options=None, **changes):
    return gsbench.run(recipe(*optimizers, **changes), out=out, **{"device": "cpu"} | (options or {})).runs


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def curves(runs):
    return [{name: np.nan_to_num(column, nan=-1).tolist() for name, column in run.curve.items()} for run in runs]


def training(instance, *rules, steps=100):
    return Training(instance, rules, instance.start(len(rules)), ("steps", steps))


def one_lane(values):
    row = torch.as_tensor(values, dtype=torch.float64)
    return Lanes(row.view(1, 1, -1), Layout.of([("w", row)]))


@torch.no_grad()
def stepped(state, count):
    for _ in range(count):
        state.step()
    return state


class ScriptedOracle:
    """Hands out the given batches in order."""

    def __init__(self, instance, batches):
        self.instance, self.batches, self.steps = instance, iter(batches), 0
        self.unused = ()

    def every(self, period):
        return self.steps % period == 0

    def draw(self, size, stream=MAIN):
        rows = next(self.batches)
        assert len(rows) == (self.instance.size if size == "full" else size)
        return Batch(len(rows), stream, self.instance.batch(torch.tensor([rows]), ""))

    def gradient(self, w, batch):
        return self.instance.gradient(w, batch.content)


def made_run(label, seed, objective, status="ok", target=1.0, **more):
    """A run whose k-th point costs 10·k."""
    cost = 10.0 * np.arange(len(objective))
    curve = {"step": cost / 10, "samples": cost, "gradients": cost, "objective": np.array(objective, float)}
    fields = {"problem": {"name": "toy"}, "optimizer": {"name": label}} | more
    goal = target and Target("objective", target)
    return Run(label=label, seed=seed, status=status, curve=curve, target=goal, **fields)


def race(**more):
    """Eight seeds of three methods. `fragile` diverges on three at once, and `slow` records no norm."""
    runs = []
    for label, last in (("slow", 0.3), ("fragile", 0.1), ("fast", 1e-3)):
        for seed in range(8):
            lost = label == "fragile" and seed >= 5
            curve = np.geomspace(100, last * (1 + seed / 10), 41)[: 6 if lost else None]
            runs.append(made_run(label, seed, curve, "diverged" if lost else "ok", **more))
            if label != "slow":
                runs[-1].curve["norm"] = np.full(len(curve), 1.0 + seed)
    return runs


def image_file(path="images.npz", train=24, size=32):
    rng = np.random.default_rng(0)
    arrays = {}
    for split, count in (("train", train), ("test", 8)):
        arrays[f"{split}_x"] = rng.integers(256, size=(count, size, size, 3), dtype=np.uint8)
        arrays[f"{split}_y"] = np.arange(count) % 10
    np.savez(path, **arrays)
    return Path(path).resolve()
