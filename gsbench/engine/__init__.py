"""The oracle, the training loop and the workers that run it."""
