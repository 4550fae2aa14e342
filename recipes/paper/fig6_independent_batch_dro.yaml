description: "Figure 6 (right): the independent batch size, on DRO."
extends: fig4_dro.yaml
only: [ian_sgd]
optimizers:
  - {name: ian_sgd, independent_batch_size: [8, 16, 32, 64, 128]}
