description: "Figure 10 (bottom left): ResNet-18 at batch size 32. Meant for a GPU."
extends: fig3_resnet18.yaml
optimizers:
  - {label: "*", batch_size: 32}
  - {name: sgd, lr: 1e-5}
  - {name: adam, lr: 1e-4}
  - {name: nsgd, lr: 5e-2}
  - {name: nsgdm, lr: 5e-2}
  - {name: clip_sgd, normalized_lr: 8e-2}
  - {name: ian_sgd, normalized_lr: 8e-2, independent_batch_size: 32}
