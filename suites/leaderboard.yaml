# The five small problems and the small GPT, which make the leaderboard.
- phase
- dro
- quartic
- logistic
# Its optimum is the origin, so weight decay alone would solve it.
- {extends: ill_conditioned, optimizers: [{name: adamw, weight_decay: 0, batch_size: 16}]}
- extends: gpt_quick
  target: {metric: validation_loss, value: 2.5}
  search: {criterion: validation_loss}
