description: "Figure 8 (top): the noise constants tau1 and tau2, on phase retrieval."
extends: fig4_phase.yaml
only: [ian_sgd]
optimizers:
  - {name: ian_sgd, normalized_lr: 0.1, batch_size: 16, independent_batch_size: 16,
     tau1: [0, 0.5, 0.8], tau2: [1e-8, 1e-3, 0.1, 1, 10]}
