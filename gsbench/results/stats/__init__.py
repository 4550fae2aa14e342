"""Statistics on finished runs."""
