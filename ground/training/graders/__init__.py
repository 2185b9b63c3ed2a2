"""Networks that assign one grade to an image: those of the maize paper, and the cotton paper's ensemble."""
