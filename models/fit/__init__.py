"""Model fitting and training configuration that need no torch."""
