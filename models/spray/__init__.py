"""Inference for the mutual subspace spray classifiers."""
