"""Scoring text with a trained model."""
