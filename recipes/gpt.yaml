description: A GPT of 11M parameters on Shakespeare, with AdamW, Muon and Lion. Meant for a GPU.
problem: {name: transformer_lm, data: tinyshakespeare, window: 256, width: 384, layers: 6, heads: 6, dropout: 0.2,
          evaluated_samples: 512}
budget: {steps: 1000}
precision: bfloat16
sampling: shuffle
evaluations: 20
metrics: [objective, validation_loss]
seeds: 3
optimizers:
  - {name: adamw, lr: 1e-3, betas: [0.9, 0.99], weight_decay: 0.1, grad_clip: 1, batch_size: 64,
     schedule: &cosine {name: cosine, warmup_share: 0.05, floor: 0.1}}
  - {name: muon, lr: 0.01, weight_decay: 0.1, grad_clip: 1, batch_size: 64, schedule: *cosine}
  - {name: lion, lr: 3e-4, weight_decay: 0.3, grad_clip: 1, batch_size: 64, schedule: *cosine}
