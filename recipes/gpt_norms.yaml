description: Which batch should give the norm that clips AdamW? A GPT of 0.8M parameters, for `compare` on a GPU.
problem: {name: transformer_lm, data: tinyshakespeare, window: 64, width: 128, layers: 4, heads: 4,
          evaluated_samples: 512}
# In gradients, so that the independent batch is paid for. Without one, this is 500 steps.
budget: {gradients: 16_000}
precision: tf32
sampling: shuffle
evaluations: 5
metrics: [objective, validation_loss]
seeds: 10
optimizers:
  - &adamw {name: adamw, label: unclipped, lr: 3e-3, betas: [0.9, 0.99], weight_decay: 0.1, batch_size: 32,
            schedule: {name: wsd, warmup_share: 0.1, decay_share: 0.3}}
  - {<<: *adamw, label: same, grad_clip: {clip: 1}}
  - {<<: *adamw, label: previous, grad_clip: {clip: 1, norm: previous}}
  - {<<: *adamw, label: independent, grad_clip: {clip: 1, norm: independent, independent_batch_size: 4}}
search:
  studies: 5
  trials: 12
  space:
    "*": {lr: {log: [1e-3, 2e-2]}, betas: [0.9, 0.99]}
    same: &threshold {grad_clip.clip: {log: [0.1, 2]}}
    previous: *threshold
    independent: *threshold
