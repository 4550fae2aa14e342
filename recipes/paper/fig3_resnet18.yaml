description: "Figure 3 (left): seven methods train ResNet-18 on CIFAR-10. Meant for a GPU."
extends: ../resnet18.yaml
precision: full
