"""Timing training steps on this machine, beside their baselines. Needs no Ray and no MLflow."""
