"""`morphlm check`: whether this machine can train a recipe correctly."""
