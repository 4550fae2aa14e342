# Five small problems, for two cores in minutes.
- phase
- dro
- quartic
- logistic
# Its optimum is the origin, so weight decay alone would solve it.
- {extends: ill_conditioned, optimizers: [{name: adamw, weight_decay: 0, batch_size: 16}]}
