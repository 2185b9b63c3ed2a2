"""Diagnosis of a leaf from one image, after the maize leaf paper. Only fitting needs scikit-learn."""
