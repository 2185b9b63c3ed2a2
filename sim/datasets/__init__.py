"""Generators of synthetic training datasets."""
