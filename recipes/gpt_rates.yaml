description: Does clipping widen the range of rates at which AdamW works? The methods of gpt_norms over a grid of rates.
extends: gpt_norms
seeds: 6
optimizers:
  - {label: "*", lr: [5e-4, 1e-3, 2e-3, 4e-3, 8e-3, 1.6e-2, 3.2e-2, 6.4e-2]}
