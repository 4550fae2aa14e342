"""Searches each optimizer's settings on an equal budget."""
