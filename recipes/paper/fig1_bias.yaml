description: "Figure 1: with skewed noise, normalized and clipped SGD stall away from the optimum."
# The noise is 8 with probability 1/5 and -2 otherwise, along one axis, so its mean is 0.
problem: {name: norm_power, power: 2, dim: 2, init_scale: 5, noise: skewed, tau2: 8}
budget: {steps: 20_000}
target: {metric: distance, value: 0.1}
seeds: 20
dtype: float64
optimizers:
  - {name: nsgd, lr: 0.3, batch_size: 1, schedule: &decay {name: power, exponent: 0.6}}
  - {name: clip_sgd, lr: 0.3, clip: 1, batch_size: 1, schedule: *decay}
  - {name: ian_sgd, lr: 0.3, clip: 1, beta: 1, batch_size: 1, schedule: *decay}
