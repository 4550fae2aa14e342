description: "Figure 10 (top right): every method at batch size 2, on DRO."
extends: fig4_dro.yaml
optimizers:
  - {label: "*", batch_size: 2}
  - {name: sgd, lr: 1e-6}
  - {name: nsgd, lr: 1e-3}
  - {name: nsgdm, lr: 1e-3}
  - {name: clip_sgd, normalized_lr: 1e-3}
  - {name: spider, lr: 5e-3, refresh_every: 20}
  - {name: ian_sgd, normalized_lr: 1e-3, independent_batch_size: 2}
