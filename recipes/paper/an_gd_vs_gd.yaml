description: "Section 5.1: AN-GD against GD, each at the rate that its theorem prescribes."
# From a norm of 10 the gradient norm is at most G = 1000. L0 = 0 is outside both results' hypotheses,
# and Proposition 1 also assumes alpha = rho = 1.
problem: {name: norm_power, power: 4, dim: 10, init_scale: 10}
budget: {steps: 20_000}
evaluations: 2000
target: 1e-2
seeds: 1
dtype: float64
optimizers:
  - {name: an_gd, label: an_gd (Theorem 1), beta: 2/3,
     lr: {theory: theorem1, L0: 0, L1: 3, mu: 2, rho: 4/3, epsilon: 1e-2}}
  - {name: gd, label: gd (Proposition 1), lr: {theory: proposition1, L0: 0, L1: 3, G: 1000}}
  - {name: gd, label: gd (1/L at the start), lr: 1/300}
