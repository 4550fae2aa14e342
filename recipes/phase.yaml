description: "Figure 2 (left): six methods on phase retrieval, at the paper's settings."
problem: {name: phase_retrieval, dim: 100, measurements: 3000}
warm_start: {name: an_gd, lr: 0.1, beta: 2/3, steps: 1}
budget: {samples: 27_000}
evaluations: 400
target: 20
seeds: 20
dtype: float32
optimizers:
  - {name: sgd, lr: 5e-5, batch_size: 64}
  - {name: nsgd, lr: 0.2, batch_size: 64}
  - {name: nsgdm, lr: 0.2, momentum: 0.2, batch_size: 64}
  - {name: clip_sgd, normalized_lr: 0.6, clip: 400, delta: 1e-3, batch_size: 64}
  - {name: spider, lr: 0.25, refresh_every: 20, batch_size: 64}
  - {name: ian_sgd, normalized_lr: 0.25, clip: 400, beta: 2/3, delta: 1e-3, norm_scale: 2,
     batch_size: 64, independent_batch_size: 4}
