description: "Figure 8 (bottom): the noise constants tau1 and tau2, on DRO."
extends: fig4_dro.yaml
only: [ian_sgd]
optimizers:
  - {name: ian_sgd, normalized_lr: 5e-3, batch_size: 16, independent_batch_size: 16,
     tau1: [0, 0.5, 0.8], tau2: [1e-8, 1e-3, 0.1, 1, 10]}
