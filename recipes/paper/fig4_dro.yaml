description: "Figure 4 (right): every normalized method with beta 2/3, on DRO."
extends: ../dro.yaml
optimizers:
  - {name: nsgd, beta: 2/3}
  - {name: nsgdm, beta: 2/3}
  - {name: clip_sgd, beta: 2/3, normalized_lr: 0.08}
  - {name: spider, beta: 2/3}
  - {name: ian_sgd, normalized_lr: 0.08}
