description: "Figure 3 (right): seven methods train ResNet-50 on CIFAR-10. Meant for a GPU."
extends: fig3_resnet18.yaml
problem: {network: resnet50}
