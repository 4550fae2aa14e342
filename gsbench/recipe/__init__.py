"""From YAML to validated run specifications."""
