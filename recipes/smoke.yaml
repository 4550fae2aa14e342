description: A check for CI that takes seconds, downloads nothing and exits with 1 if a bound is missed.
extends: phase.yaml
only: [sgd, clip_sgd, ian_sgd]
evaluations: 50
seeds: 8
expect:
  - {optimizer: ian_sgd, measure: final_objective, below: 20}
  - {optimizer: clip_sgd, measure: reached_share, above: 0.5}
  - {optimizer: sgd, measure: final_objective, above: 100}
