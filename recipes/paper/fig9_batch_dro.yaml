description: "Figure 9 (right): IAN-SGD with tiny batches, on DRO."
extends: fig4_dro.yaml
only: [ian_sgd]
optimizers:
  - {name: ian_sgd, batch_size: &sizes [1, 2, 4, 8, 16, 32], independent_batch_size: *sizes,
     zip: [batch_size, independent_batch_size, normalized_lr],
     normalized_lr: [5e-4, 1e-3, 1e-3, 5e-3, 5e-3, 1e-2]}
