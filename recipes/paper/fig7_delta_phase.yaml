description: "Figure 7 (left): IAN-SGD's delta, on phase retrieval."
extends: fig4_phase.yaml
only: [ian_sgd]
optimizers:
  - {name: ian_sgd, delta: [1e-8, 1e-3, 0.1, 1, 10]}
