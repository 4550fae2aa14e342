description: "Figure 6 (left): the independent batch size, on phase retrieval."
extends: fig4_phase.yaml
only: [ian_sgd]
optimizers:
  - {name: ian_sgd, independent_batch_size: [4, 8, 16, 32, 64]}
