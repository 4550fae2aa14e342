description: SGD on the small GPT, at rates where clipping decides whether training survives. A minute on two cores.
extends: gpt_quick
budget: {steps: 200}
evaluations: 4
seeds: 4
only: [plain, clipped, independent]
optimizers:
  - {name: sgd, label: plain, lr: [0.3, 1, 3], batch_size: 16}
  - {name: sgd, label: clipped, lr: [0.3, 1, 3], batch_size: 16, grad_clip: 0.25}
  - {name: sgd, label: independent, lr: [0.3, 1, 3], batch_size: 16, grad_clip: {clip: 0.25, norm: independent}}
