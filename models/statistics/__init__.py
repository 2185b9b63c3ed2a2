"""Statistical analysis of field trials."""
