"""Reads recipes. It loads no code and no data."""
