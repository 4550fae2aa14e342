description: SOAP, Prodigy, schedule-free AdamW and AdEMAMix on the small GPT. Needs two packages; see its first lines.
# pip install pytorch_optimizer schedulefree
extends: gpt_quick
seeds: 3
only: [adamw, soap, prodigy, schedule_free, ademamix]
optimizers:
  - {name: pytorch_optimizer.SOAP, label: soap, lr: 6e-3, batch_size: 16,
     schedule: &wsd {name: wsd, warmup_share: 0.1, decay_share: 0.3}}
  # Prodigy finds its own rate, and lr multiplies that.
  - {name: pytorch_optimizer.Prodigy, label: prodigy, lr: 1, batch_size: 16, schedule: *wsd}
  - {name: schedulefree.AdamWScheduleFree, label: schedule_free, lr: 0.01, warmup_steps: 40, batch_size: 16}
  - {name: pytorch_optimizer.AdEMAMix, label: ademamix, lr: 6e-3, betas: [0.9, 0.999, 0.99], alpha: 2,
     t_alpha_beta3: 400, batch_size: 16, schedule: *wsd}
