description: The winners of a comparison on r.
problem: {name: norm_power, dim: 2, init_scale: 1.0, noise: none, tau1: 0.0, tau2: 1.0, tail_index: 1.5, power: 2.0}
budget: {gradients: 256}
evaluations: 4
target: {value: 0.1}
seeds: 3
optimizers:
- {name: '../../scaled.py:Scaled', label: Scaled, lr: 1.36, batch_size: 64, weight_decay: 0.0}
- {name: nsgd, label: nsgd, lr: 0.678, batch_size: 64, weight_decay: 0.0, beta: 1.0}
