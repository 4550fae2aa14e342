"""Finds and imports the code that a recipe names."""
