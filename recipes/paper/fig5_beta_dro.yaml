description: "Figure 5 (right): IAN-SGD's beta, on DRO."
extends: fig4_dro.yaml
only: [ian_sgd]
optimizers:
  - {name: ian_sgd, beta: [1, 4/5, 7/10, 2/3, 3/5]}
