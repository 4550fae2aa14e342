"""How an optimizer of any kind takes a step on many lanes."""
