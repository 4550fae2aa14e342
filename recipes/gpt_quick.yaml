description: A GPT of 0.1M parameters on Shakespeare, with AdamW, Muon and Lion. About a minute on two cores.
problem: {name: transformer_lm, data: tinyshakespeare, characters: 200_000, window: 32, width: 64, layers: 2, heads: 2,
          evaluated_samples: 256}
budget: {steps: 400}
sampling: shuffle
evaluations: 8
metrics: [objective, validation_loss]
seeds: 9
optimizers:
  - {name: adamw, lr: 6e-3, batch_size: 16, schedule: &wsd {name: wsd, warmup_share: 0.1, decay_share: 0.3}}
  - {name: muon, lr: 0.02, batch_size: 16, schedule: *wsd}
  - {name: lion, lr: 2e-3, batch_size: 16, schedule: *wsd}
