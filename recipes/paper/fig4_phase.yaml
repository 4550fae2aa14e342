description: "Figure 4 (left): every normalized method with beta 2/3, on phase retrieval."
extends: ../phase.yaml
optimizers:
  - {name: nsgd, beta: 2/3, lr: 0.03}
  - {name: nsgdm, beta: 2/3, lr: 0.03}
  - {name: clip_sgd, beta: 2/3, normalized_lr: 0.17}
  - {name: spider, beta: 2/3, lr: 0.05}
  - {name: ian_sgd, normalized_lr: 0.17}
