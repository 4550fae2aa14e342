from pathlib import Path

import pytest
import yaml
from helpers import recipe
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gsbench.core.errors import InputError
from gsbench.experiments.run import check_runnable
from gsbench.recipe.plan import load_plan

HEAD = "problem: {name: phase_retrieval, dim: 5, measurements: 40}\nbudget: {samples: 1_000}\n"


def plan(text, *overrides, name="mine.yaml"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_plan(name, overrides)


def values(loaded, *keys):
    return [tuple(setting.params.get(key) for key in keys) for setting in loaded.settings()]


def test_numbers_as_people_type_them():
    loaded = plan(HEAD + "optimizers: [{name: IAN-SGD, lr: [1e-3, 1E-2, '0.5', 2/3], clip: 27_000, batch_size: 1e1}]")
    assert values(loaded, "lr", "clip", "batch_size") == [(lr, 27000, 10) for lr in (1e-3, 1e-2, 0.5, 2 / 3)]
    assert loaded.recipe.budget.samples == 1000
    assert loaded.entries[0].label == "ian_sgd"


def test_a_file_saved_on_windows_in_a_folder_with_accents():
    Path("mes données").mkdir()
    text = HEAD + "optimizers:\n  - {name: sgd, lr: 0.1, label: é}\n"
    saved = plan(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(), name="mes données/a b.yaml")
    assert saved.settings() == plan(text).settings()


def test_a_mistyped_file_name_suggests_its_neighbour(cli):
    Path("study.yaml").touch()
    assert "Did you mean 'study.yaml'?" in cli("run", "study.yml", code=2).stderr


def test_a_recipe_pasted_from_a_web_page():
    pasted = plan((HEAD + "optimizers:\n  - name: sgd\n    lr: 0.1\n").replace(" ", "\N{NO-BREAK SPACE}"))
    assert values(pasted, "lr") == [(0.1,)]
    assert pasted.recipe.budget.samples == 1000


@pytest.mark.parametrize("label", ["no", "1e-3", "010", "12:30", "2024-01-01"])
def test_labels_stay_text(label):
    assert plan(HEAD + f"optimizers:\n  - name: sgd\n    lr: 1\n    label: {label}").entries[0].label == label


def test_grids_ranges_zips_and_tuples():
    loaded = plan(
        HEAD + "optimizers: [{name: nsgd, lr: {log: [0.01, 1], count: 3}, beta: [0.5, 0.7, 1], zip: [lr, beta]}]"
    )
    assert values(loaded, "lr", "beta") == [(0.01, 0.5), (0.1, 0.7), (1, 1)]
    assert values(plan(HEAD + "optimizers: [{name: adam, betas: [0.5, 0.9]}]"), "betas") == [([0.5, 0.9],)]
    nested = plan(HEAD + "optimizers: [{name: torch.optim.Adam, betas: [[0.5, 0.9], [0, 0.9]], lr: [1, 2]}]")
    assert len(nested.settings()) == 4


def test_extends_and_set_address_optimizers_by_label():
    child = "extends: phase\nonly: [clip_sgd, fast v1.2]\noptimizers:\n  - {name: clip_sgd, lr: 2/3}\n"
    child += "  - {name: sgd, label: fast v1.2, lr: 1}"
    loaded = plan(
        child, "optimizers.fast v1.2.lr=[1e-3,2/3]", "budget.steps=5", "problem.dim=7", "optimizers.*.batch_size=2"
    )
    assert values(loaded, "lr", "normalized_lr", "clip", "batch_size") == [
        (2 / 3, None, 400, 2),
        (1e-3, None, None, 2),
        (2 / 3, None, None, 2),
    ]
    assert (loaded.recipe.budget.unit, loaded.document["problem"]["measurements"]) == ("steps", "3000")


def test_paths_are_relative_to_the_recipe_that_wrote_them(cli):
    Path("base").mkdir()
    Path("base/table.csv").write_text("x,y\n1,2\n2,5\n3,5\n")
    Path("base/base.yaml").write_text(
        yaml.safe_dump(recipe(problem={"name": "dro", "data": "table.csv", "target": "y"}))
    )
    Path("child.yaml").write_text("extends: base/base.yaml")
    assert "3 rows" in cli("run", "child.yaml").stdout


BOMB = "a: &a [1,1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{b}: &{b} [{','.join([f'*{a}'] * 10)}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)
SGD = "optimizers: [{name: sgd, lr: 1}]\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + SGD + "seedz: 3", "line 4: seedz: unknown key. Did you mean 'seeds'?"),
        (HEAD + SGD + SGD, "line 4: the key 'optimizers' appears twice"),
        (HEAD + "optimizers: [{name: ian_sdg, lr: 1}]", "unknown optimizer 'ian_sdg'. Did you mean 'ian_sgd'?"),
        (HEAD + "optimizers: [{name: clip_sgd, lr: 1, clipp: 1}]", "clipp: unknown key. Did you mean 'clip'?"),
        (HEAD + "optimizers: [{name: clip_sgd, lr: 1, clip: 0}]", "optimizers.clip_sgd.clip: must be greater than 0"),
        (HEAD + "optimizers: [{name: sgd, lr: -1}]", "lr: must be greater than 0"),
        (HEAD + "optimizers: [{name: sgd, lr: .nan}]", "lr: must be a finite number"),
        (HEAD + "optimizers: [{name: sgd, lr: true}]", "lr: must be a finite number"),
        (HEAD + "optimizers: [{name: sgd}]", "add `lr`"),
        (HEAD + "optimizers: [{name: clip_sgd, lr: 1, normalized_lr: 1, clip: 1}]", "not both"),
        (HEAD + "optimizers: [{name: sgd, lr: [0,1]}]", "0,1 is two numbers"),
        (HEAD + "optimizers: [{name: sgd, lr: 0,1}]", "line 3: a comma splits"),
        (HEAD + "optimizers:\n  - name: sgd\n    lr: 0,1", "line 5: optimizers.sgd.lr: '0,1' has a comma"),
        (HEAD + "optimizers:\n\t- {name: sgd, lr: 1}", "line 4: YAML does not allow tabs"),
        (HEAD + "optimizers: [{name: sgd, lr: 1, batch_size: 2.5}]", "batch_size: must be a valid integer"),
        (HEAD + "optimizers: [{name: sgd, lr: 1, batch_size: 1e14}]", "GB"),
        (HEAD + "optimizers: [{name: torch.optim.Adam, beta: 1}]", "Did you mean 'betas'?"),
        (HEAD + "optimizers: [{name: ./gone.py:Opt}]", "no file at"),
        (HEAD + "optimizers: [{name: nsgd, lr: {log: [1, 2], count: 1e9}}]", "10,000,000,000 runs"),
        (HEAD + SGD + "metrics: [grad_nrm]", "Did you mean 'grad_norm'?"),
        (HEAD + SGD + "seeds: [1, 1]", "none twice"),
        (HEAD + SGD + "expect: [{optimizer: sdg, measure: final_objective, below: 1}]", "Did you mean 'sgd'?"),
        (HEAD + SGD + "extends: mine.yaml", "cycle"),
        (HEAD + SGD + "description: !!python/object/apply:os.getcwd []", "is not allowed"),
        ("problem: phase_retrieval\n" + SGD, "budget: is missing; add it"),
        ("problem: phase_retrieval\nbudget: {samples: 27.000}\n" + SGD, "ambiguous"),
        ("problem: {name: phase_retrieval, dim: 1e7, measurements: 1e7}\nbudget: {steps: 1}\n" + SGD, "GB"),
        ("problem: phase_retrieval\nbudget: {steps: 1e15}\n" + SGD, "budget.steps: asks for 1e+15 steps"),
        ("problem: phase_retrieval\nbudget: {gradients: 1e14}\n" + SGD, "limit is 1,000,000,000"),
        ("problem: phase_retrieval\nbudget: {epochs: 1e300}\n" + SGD, "limit is 1,000,000,000"),
        (
            "problem: norm_power\nbudget: {samples: 1e10}\noptimizers: [{name: sgd, lr: 1, batch_size: [1, 64]}]",
            "1e+10",
        ),
        ("problem: phase_retrieval\nbudget: {seconds: 1e9}\n" + SGD, "more than a year"),
        (HEAD + SGD + "warm_start: {name: gd, lr: 0.1, steps: 1e12}", "warm_start.steps"),
        (BOMB, "aliases"),
        ("a: &a [*a]", "aliases"),
        ("#" * 1_000_001, "bytes at most"),
        ("", "a recipe is a mapping"),
    ],
    ids=lambda value: value[-40:],
)
def test_bad_input_gets_one_message_before_any_work(cli, text, message):
    Path("mine.yaml").write_text(text)
    result = cli("run", "mine.yaml", code=2)
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert "mine.yaml" in result.stderr or "a batch of" in result.stderr
    assert result.stdout == ""
    assert not Path("results").exists()


ATOMS = st.sampled_from(
    [
        None,
        True,
        "",
        "x",
        "full",
        "sgd",
        "cosine",
        "theorem1",
        "0",
        "-1",
        "1e400",
        "2/0",
        "0.5",
        "3",
        1e-320,
        10**30,
        float("nan"),
    ]
)
ENTRY_KEYS = ["name", "label", "lr", "clip", "beta", "zip", "schedule", "tau1", "batch_size", "independent_batch_size"]
KEYS = st.sampled_from([*ENTRY_KEYS, "log", "count", "theory", "steps", "value", "metric", "space"])
JUNK = st.recursive(
    ATOMS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=5
)
PLACES = [
    *["problem", "budget", "optimizers", "seeds", "target", "metrics"],
    *["warm_start", "expect", "search", "extends", "only", "dtype"],
    *(f"problem.{key}" for key in ("name", "dim", "data")),
    *(f"entry.{key}" for key in ENTRY_KEYS),
]


@settings(max_examples=600, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.sampled_from(PLACES), JUNK, min_size=1, max_size=2))
def test_any_recipe_validates_or_gives_one_message(changes):
    entry, problem = {"name": "ian_sgd", "lr": 1, "clip": 1}, {"name": "phase_retrieval"}
    document = recipe(entry, problem=problem)
    for place, value in changes.items():
        block, _, key = place.rpartition(".")
        {"": document, "entry": entry, "problem": problem}[block][key] = value
    try:
        assert check_runnable(plan(yaml.safe_dump(document))) > 0
    except InputError as error:
        assert "mine.yaml" in str(error)
        assert "\n" not in str(error)
