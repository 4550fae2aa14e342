# A GPT, an LSTM and ResNet-18, for a GPU.
- {extends: gpt, target: {metric: validation_loss, value: 1.7}}
- {extends: lstm, target: {metric: validation_loss, value: 1.8}, seeds: 6}
- extends: resnet18
  problem: {validation: 0.1, augmentation: flip_crop}
  budget: {epochs: 10}
  evaluations: 10
  metrics: [objective, validation_loss, validation_accuracy, test_accuracy]
  target: {metric: validation_accuracy, value: 0.7}
