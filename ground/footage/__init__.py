"""Video and photo sequences, aligned with their flight logs."""
