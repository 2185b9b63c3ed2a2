"""Learning from brush strokes, with a preview that follows each stroke."""
