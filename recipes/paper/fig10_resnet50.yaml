description: "Figure 10 (bottom right): ResNet-50 at batch size 32. Meant for a GPU."
extends: fig10_resnet18.yaml
problem: {network: resnet50}
