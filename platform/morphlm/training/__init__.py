"""One training loop, and the two families of models that it serves. Needs no Ray."""
