from pathlib import Path

import numpy as np
import pytest
from helpers import CLIPPED, image_file, strict_json, write_recipe

import gsbench
from gsbench.engine.session import Session

QUADRATIC = {"problem": {"name": "norm_power", "power": 2}, "budget": {"steps": 5}, "seeds": 2}


def swept(cli, *arguments):
    return strict_json(cli("sweep", *arguments, "--json").stdout)


def costs_to(runs, target):
    return [
        next((c for c, v in zip(r["curve"]["samples"], r["curve"]["objective"], strict=True) if v <= target), np.inf)
        for r in runs
    ]


@pytest.mark.parametrize("scale", [1, 1e4, 1e-4])
def test_default_spaces_tune_clipped_sgd_at_any_loss_scale(cli, scale):
    # The warm start's length scales as loss^(1/3).
    changes = ["--set", f"problem.loss_scale={scale}", "--set", f"warm_start.lr={0.1 / scale ** (1 / 3)}"]
    found = swept(cli, "phase", "--set", "only=clip_sgd", "--set", "search.studies=1", *changes)
    assert np.median(costs_to(found["runs"], 20)) <= 4500


def test_studies_share_no_seed_or_trial_point_and_methods_get_equal_shares(cli):
    recipe = write_recipe({"name": "clip_sgd"}, {"name": "adam"}, target=30, search={"trials": 16, "seeds": 2}, seeds=7)
    found = swept(cli, recipe)
    clipped, adam = (item["studies"] for item in found["tuning"])
    assert [len(study["trials"]) for study in clipped + adam] == [16] * 10
    seeds = [[study[kind] for study in own for kind in ("tuning_seeds", "seeds")] for own in (clipped, adam)]
    assert seeds[0] == seeds[1] and len({seed for own in seeds[0] for seed in own}) == 20
    assert len({trial["clip"] for study in clipped for trial in study["trials"][:6]}) == 30
    for run in found["runs"]:
        study = (clipped if run["label"] == "clip_sgd" else adam)[run["study"]]
        assert run["seed"] in study["seeds"] and run["optimizer"] == study["best"]
    assert sorted(run["seed"] for run in found["runs"]) == sorted(2 * list(range(10)))
    assert len(gsbench.load("results").runs) == 20 and found["comparisons"][0]["studies"] == 5
    assert "0 runs computed" in cli("sweep", recipe).stderr
    ready = strict_json(cli("run", found["recipe"], "--json").stdout)["runs"]
    assert [run["optimizer"] for run in ready[::7]] == [item["best"] for item in found["tuning"]]


def test_another_replica_draws_everything_anew(cli):
    recipe = write_recipe(search={"trials": 4, "seeds": 1, "studies": 2})
    studies = [swept(cli, recipe, "--set", f"search.replica={n}")["tuning"][0]["studies"] for n in (0, 1, 12345)]
    studies = [study for own in studies for study in own]
    assert len({seed for study in studies for seed in study["seeds"] + study["tuning_seeds"]}) == 6 * 3
    assert len({study["trials"][0]["lr"] for study in studies}) == 6
    assert len(gsbench.load("results").sections) == 3


@pytest.mark.parametrize("method", ["sobol", "grid"])
@pytest.mark.parametrize("criterion", ["final", "area"])
def test_a_range_extends_to_reach_the_best_rate(cli, method, criterion):
    space = {"gd": {"lr": {"log": [1e-4, 1e-2]}, "momentum": 0}}
    search = {"trials": 48, "seeds": 1, "studies": 1, "method": method, "criterion": criterion, "space": space}
    (tuned,) = swept(cli, write_recipe({"name": "gd"}, **QUADRATIC, search=search))["tuning"]
    assert tuned["best"]["lr"] == pytest.approx(1, rel=0.3) and tuned["on_edge"] == [] and len(tuned["trials"]) == 48
    assert 0.1 < tuned["stable_lr"][0] < 1 < tuned["stable_lr"][1] < 2


def test_says_when_the_best_is_still_on_the_edge(cli):
    search = {"trials": 8, "seeds": 1, "space": {"gd": {"lr": [1e-3, 1e-2], "momentum": 0}}}
    assert (
        "the best lr is still on the edge"
        in cli("sweep", write_recipe({"name": "gd"}, **QUADRATIC, search=search)).stdout
    )


def test_tuning_never_looks_at_the_test_split(cli):
    problem = {"name": "image_classification", "network": "small_cnn", "data": str(image_file(size=8))}
    recipe = write_recipe(problem=problem, search={"criterion": "test_loss"})
    assert "never looks at the test" in cli("sweep", recipe, code=2).stderr


def test_the_order_changes_under_equal_tuning(cli):
    found = strict_json(cli("compare", "ian_sgd", "clip_sgd", "--json").stdout)
    given, tuned = found["comparisons"]
    assert (given["protocol"], given["winner"], tuned["protocol"], tuned["studies"]) == (
        "recipe",
        "ian_sgd",
        "tuned",
        5,
    )
    assert given["interval"][0] < given["ratio"] < 0.5 and tuned["ratio"] > 1 and Path(found["recipe"]).exists()
    assert cli("report").stdout.count(tuned["sentence"]) == 1


def test_compare_budgets_in_gradients_derives_a_target_and_ranks_problems(cli):
    spider = {"name": "spider", "lr": 0.1, "batch_size": 8}
    recipes = [write_recipe(CLIPPED, spider, path=f"{n}.yaml", budget={"samples": n}, seeds=8) for n in (400, 800)]
    arguments = ["compare", "clip_sgd", "spider", "--no-tune", "--recipe", recipes[0], "--recipe", recipes[1]]
    assert all(
        phrase in cli(*arguments).stdout for phrase in ("budget 800 gradients", "No target was given", "best score")
    )


def test_a_method_that_the_recipe_lacks_is_only_tuned(cli):
    arguments = ["compare", "clip_sgd", "nsgd", "--recipe", write_recipe(target=30), "--trials", 8]
    found = strict_json(cli(*arguments, "--json").stdout)
    assert {(run["protocol"], run["optimizer"]["batch_size"]) for run in found["runs"]} == {("tuned", 8)}
    assert "add `lr`" in cli(*arguments, "--no-tune", code=2).stderr
    cli(*arguments, "--no-tune", "--set", "optimizers.nsgd.lr=0.1")


def test_stored_runs_are_compared_only_within_a_problem_and_budget(cli):
    cli("run", write_recipe(CLIPPED, {"name": "nsgd", "lr": 0.1}))
    cli("run", write_recipe({"name": "adam"}, budget={"steps": 31}))
    stored = sorted(Path("results").rglob("*"))
    assert "too few" in cli("compare", "clip_sgd", "nsgd", "--results", "results").stdout
    assert "cannot be paired" in cli("compare", "clip_sgd", "adam", "--results", "results", code=2).stderr
    assert sorted(Path("results").rglob("*")) == stored


def test_winners_of_unequal_tuning_are_never_paired(cli):
    for name, trials in (("clip_sgd", 16), ("nsgd", 4), ("adam", 16)):
        cli("sweep", write_recipe({"name": name}, target=30, search={"trials": trials, "seeds": 1, "studies": 1}))
    assert "too few" in cli("compare", "clip_sgd", "adam", "--results", "results").stdout
    refusal = cli("compare", "clip_sgd", "nsgd", "--results", "results", code=2).stderr
    assert "16 trials" in refusal and "4 trials" in refusal


def test_a_second_sweep_leaves_an_edited_recipe_alone(cli):
    recipe = write_recipe(search={"trials": 4, "seeds": 1})
    winners = Path(swept(cli, recipe)["recipe"])
    assert Path(swept(cli, recipe)["recipe"]) == winners
    written = winners.read_text()
    winners.write_text(written + "# mine\n")
    assert Path(swept(cli, recipe)["recipe"]).read_text() == written and winners.read_text().endswith("# mine\n")


def test_trials_of_an_interrupted_sweep_are_not_reported_as_results(cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Session, "experiment", interrupt)
    cli("sweep", write_recipe(search={"trials": 4, "seeds": 1}), code=130)
    assert list(Path("results/runs").iterdir()) and "no results" in cli("report", "results", code=2).stderr


def test_a_dry_run_checks_the_search_block(cli):
    recipe = write_recipe(search={"space": {"clip_sdg": {"lr": [1, 2]}}})
    assert "Did you mean 'clip_sgd'" in cli("sweep", recipe, "--dry-run", code=2).stderr
