description: "Figure 2 (right): six methods on robust regression, at the paper's settings."
problem: {name: dro, data: life_expectancy}
warm_start: {name: an_gd, lr: 0.2, beta: 1, steps: 30}
budget: {samples: 128_000}
evaluations: 200
target: 5
seeds: 20
dtype: float64
optimizers:
  - {name: sgd, lr: 4e-5, batch_size: 128}
  - {name: nsgd, lr: 5e-3, batch_size: 128}
  - {name: nsgdm, lr: 5e-3, momentum: 0.1, batch_size: 128}
  - {name: clip_sgd, normalized_lr: 0.11, clip: 900, delta: 0.1, batch_size: 128}
  - {name: spider, lr: 5e-3, refresh_every: 15, batch_size: 128}
  - {name: ian_sgd, normalized_lr: 0.11, clip: 625, beta: 2/3, delta: 0.1, norm_scale: 2,
     batch_size: 128, independent_batch_size: 8}
