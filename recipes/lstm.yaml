description: A character-level LSTM on Shakespeare, with and without clipping. A minute or two on a CPU.
problem: {name: char_lstm, data: tinyshakespeare, characters: 400_000, evaluated_samples: 512}
budget: {steps: 600}
precision: tf32
sampling: shuffle
evaluations: 6
metrics: [objective, validation_loss]
seeds: 1
optimizers:
  - {name: clip_sgd, lr: 4, clip: 0.25, batch_size: 32}
  - {name: ian_sgd, lr: 4, clip: 0.25, batch_size: 32}
  - {name: sgd, lr: 4, batch_size: 32}
  - {name: adam, lr: 5e-3, batch_size: 32}
