description: ResNet-18 on 5,000 CIFAR-10 images for three epochs. A few minutes on a laptop CPU.
extends: resnet18.yaml
problem: {subset: 5000, evaluated_samples: 1000}
precision: full
budget: {epochs: 3}
evaluations: 3
seeds: 1
