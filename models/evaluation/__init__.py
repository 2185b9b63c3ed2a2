"""Labelled datasets in memory, and the metrics of models on them."""
