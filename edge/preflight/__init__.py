"""The preflight checks behind `sprayline check`, and priming and flushing on the ground."""
