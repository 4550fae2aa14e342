description: Quartic regression on a synthetic table. Give `data` and `target` to use your own.
problem: {name: quartic_regression, data: synthetic}
budget: {gradients: 32_000}
evaluations: 200
target: 0.06
seeds: 20
optimizers:
  - {name: sgd, lr: 1e-3, batch_size: 32}
  - {name: clip_sgd, lr: 0.05, clip: 3, batch_size: 32}
  - {name: ian_sgd, lr: 0.02, clip: 1, batch_size: 32}
  - {name: adam, lr: 0.03, batch_size: 32}
