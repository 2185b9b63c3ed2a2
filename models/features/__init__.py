"""Colour, texture and vegetation index features."""
