"""What rules and problems build on."""
