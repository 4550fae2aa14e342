"""From a parsed recipe to validated run specifications."""
