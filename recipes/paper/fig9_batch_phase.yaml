description: "Figure 9 (left): IAN-SGD with tiny batches, on phase retrieval."
extends: fig4_phase.yaml
only: [ian_sgd]
optimizers:
  - {name: ian_sgd, batch_size: &sizes [1, 2, 4, 8, 16, 32], independent_batch_size: *sizes,
     zip: [batch_size, independent_batch_size, normalized_lr],
     normalized_lr: [5e-4, 5e-3, 2e-2, 4e-2, 0.1, 0.1]}
