"""Classifiers that diagnose one leaf from its image, after the maize leaf paper."""
