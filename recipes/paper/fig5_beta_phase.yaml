description: "Figure 5 (left): IAN-SGD's beta, on phase retrieval."
extends: fig4_phase.yaml
only: [ian_sgd]
optimizers:
  - {name: ian_sgd, beta: [1, 4/5, 7/10, 2/3, 13/20]}
