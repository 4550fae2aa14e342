"""The run record and its store."""
