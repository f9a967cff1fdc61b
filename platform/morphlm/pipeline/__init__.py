"""The experiment on Ray. No other part imports Ray, and planning does without it."""
