"""From a recipe's YAML to a plan of validated runs."""
