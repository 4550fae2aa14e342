description: "Figure 10 (top left): every method at batch size 2, on phase retrieval."
extends: fig4_phase.yaml
optimizers:
  - {label: "*", batch_size: 2}
  - {name: sgd, lr: 1e-5}
  - {name: nsgd, lr: 1e-2}
  - {name: nsgdm, lr: 1e-2}
  - {name: clip_sgd, normalized_lr: 5e-3}
  - {name: spider, lr: 5e-2}
  - {name: ian_sgd, normalized_lr: 5e-3, independent_batch_size: 2}
