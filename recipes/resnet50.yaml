description: The seven methods of Figure 3 train ResNet-50 on CIFAR-10, in bfloat16. Meant for a GPU.
extends: resnet18.yaml
problem: {network: resnet50}
