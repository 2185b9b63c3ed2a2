"""Inference for the nitrogen grader."""
