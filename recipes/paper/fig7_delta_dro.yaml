description: "Figure 7 (right): IAN-SGD's delta, on DRO."
extends: fig4_dro.yaml
only: [ian_sgd]
optimizers:
  - {name: ian_sgd, delta: [1e-8, 1e-3, 0.1, 1, 10]}
