description: The seven methods of Figure 3 train ResNet-18 on CIFAR-10, in bfloat16. Meant for a GPU.
problem: {name: image_classification, network: resnet18, data: cifar10, evaluated_samples: 10_000}
budget: {epochs: 30}
precision: bfloat16
sampling: shuffle
evaluations: 30
metrics: [objective, test_loss, test_accuracy]
seeds: 3
optimizers:
  - {name: sgd, lr: 1e-3, batch_size: 128}
  - {name: adam, lr: 1e-3, betas: [0.9, 0.99], batch_size: 128}
  - {name: adagrad, lr: 1e-3, batch_size: 128}
  - {name: nsgd, lr: 0.1, batch_size: 128}
  - {name: nsgdm, lr: 0.1, momentum: 0.75, batch_size: 128}
  - {name: clip_sgd, normalized_lr: 0.2, clip: 2, delta: 0.1, batch_size: 128}
  - {name: ian_sgd, normalized_lr: 0.2, clip: 2, beta: 2/3, delta: 0.1, batch_size: 128,
     independent_batch_size: 32}
