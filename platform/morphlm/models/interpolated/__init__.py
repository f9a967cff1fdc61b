"""A causal network, interpolated with the n-gram model token by token."""
