"""How a problem's gradients and metrics are made for many lanes at once."""
