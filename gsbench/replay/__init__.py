"""Records work once and replays it, so that a GPU does not wait for Python."""
