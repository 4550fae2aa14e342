# The five small problems and the small GPT, which make the leaderboard.
- phase
- dro
- quartic
- logistic
- ill_conditioned
- extends: gpt_quick
  target: {metric: validation_loss, value: 2.5}
  search: {criterion: validation_loss}
