description: Which batch should give the norm that clips AdamW? The small GPT over a grid of rates. Five minutes on two cores.
extends: gpt_quick
# In gradients, so that the independent batch is paid for. Without one, this is 400 steps.
budget: {gradients: 6400}
evaluations: 2
seeds: 6
only: [unclipped, same, previous, independent]
optimizers:
  - &adamw {name: adamw, label: unclipped, lr: [6e-3, 1.2e-2, 2.4e-2, 4.8e-2], batch_size: 16,
            schedule: {name: wsd, warmup_share: 0.1, decay_share: 0.3}}
  - {<<: *adamw, label: same, grad_clip: 1}
  - {<<: *adamw, label: previous, grad_clip: {clip: 1, norm: previous}}
  - {<<: *adamw, label: independent, grad_clip: {clip: 1, norm: independent, independent_batch_size: 2}}
