"""The trials behind `gsbench compare ian_sgd clip_sgd`, as a user would tune them by hand. Run it as a script.

`python trials.py jax` runs every trial in full in compiled JAX. `python trials.py optuna` lets Optuna search with
a plain NumPy loop and a median pruner. Each prints its best mean cost for each method and study.
"""

import sys

import numpy as np

STUDIES, TRIALS, SEEDS, EVALUATIONS, STEPS_BETWEEN = 5, 96, 6, 100, 4
DIM, MEASUREMENTS, TARGET, BATCH = 100, 3000, 20.0, 64
INDEPENDENT_BATCH = {"clip_sgd": 0, "ian_sgd": 4}
# Decades of the normalized rate and of the threshold.
RATES, CLIPS = (-2.5, 1.0), (0.5, 4.0)


def instance(seed):
    """The features, the intensities, the start after the recipe's warm step, and each step's rows."""
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((MEASUREMENTS, DIM), np.float32) * np.float32(0.5**0.5)
    y = np.float32((A @ rng.normal(0, 0.5**0.5, DIM)) ** 2 + rng.normal(0, 4, MEASUREMENTS))
    w = np.float32(rng.normal(1, 6**0.5, DIM))
    slope = gradient(w, A, y)
    rows = rng.integers(MEASUREMENTS, size=(EVALUATIONS, STEPS_BETWEEN, BATCH + 4))
    return A, y, w - np.float32(0.1 / np.linalg.norm(slope) ** (2 / 3)) * slope, rows


def gradient(w, A, y):
    z = A @ w
    return ((z * z - y) * z) @ A / len(y)


def step(xp, method, w, A, y, rows, rate, clip, beta):
    direction = gradient(w, A[rows[:BATCH]], y[rows[:BATCH]])
    other = gradient(w, A[rows[BATCH:]], y[rows[BATCH:]]) if INDEPENDENT_BATCH[method] else direction
    return w - rate / xp.maximum(xp.linalg.norm(other) + 1e-3, clip) ** beta * direction


def objective(w, A, y):
    return ((y - (A @ w) ** 2) ** 2).mean() / 2


def mean_cost(method, arrivals):
    """Over seeds, which are the first axis. `arrivals` counts evaluations, and a miss counts as twice the budget."""
    return np.exp(np.log(arrivals * STEPS_BETWEEN * (BATCH + INDEPENDENT_BATCH[method])).mean(axis=0))


def with_jax():
    import jax
    import jax.numpy as jnp

    def run(method, settings, A, y, start, rows):
        def between_evaluations(w, batches):
            w = jax.lax.scan(lambda w, own: (step(jnp, method, w, A, y, own, *settings), None), w, batches)[0]
            return w, objective(w, A, y)

        return jax.lax.scan(between_evaluations, start, rows)[1]

    over_trials = jax.vmap(run, (None, 0, None, None, None, None))
    grid = jax.jit(jax.vmap(over_trials, (None, None, 0, 0, 0, 0)), static_argnums=0)
    for study in range(STUDIES):
        data = [np.stack(part) for part in zip(*map(instance, range(study * SEEDS, (study + 1) * SEEDS)), strict=True)]
        rng = np.random.default_rng(study)
        for method in INDEPENDENT_BATCH:
            betas = rng.uniform(0.5, 1, TRIALS) if method == "ian_sgd" else np.ones(TRIALS)
            settings = np.stack([10 ** rng.uniform(*RATES, TRIALS), 10 ** rng.uniform(*CLIPS, TRIALS), betas], 1)
            met = np.asarray(grid(method, np.float32(settings), *data)) <= TARGET
            arrivals = np.where(met.any(-1), met.argmax(-1) + 1, 2 * EVALUATIONS)
            print(method, mean_cost(method, arrivals).min())


def with_optuna():
    import optuna

    def score(trial, method, data):
        rate = 10 ** trial.suggest_float("rate", *RATES)
        clip = 10 ** trial.suggest_float("clip", *CLIPS)
        beta = trial.suggest_float("beta", 0.5, 1) if method == "ian_sgd" else 1.0
        arrivals = []
        for A, y, w, rows in data:
            arrivals.append(2 * EVALUATIONS)
            for evaluation, batches in enumerate(rows, 1):
                for own in batches:
                    w = step(np, method, w, A, y, own, rate, clip, beta)
                value = objective(w, A, y)
                if value <= TARGET:
                    arrivals[-1] = evaluation
                if value <= TARGET or not np.isfinite(value):
                    break
            trial.report(mean_cost(method, np.array(arrivals)), len(arrivals))
            if trial.should_prune():
                raise optuna.TrialPruned
        return mean_cost(method, np.array(arrivals))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    np.seterr(all="ignore")
    for index in range(STUDIES):
        data = [instance(seed) for seed in range(index * SEEDS, (index + 1) * SEEDS)]
        for method in INDEPENDENT_BATCH:
            study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=index))
            study.optimize(lambda trial, method=method, data=data: score(trial, method, data), TRIALS)
            print(method, study.best_value)


if __name__ == "__main__":
    with_jax() if sys.argv[1] == "jax" else with_optuna()
