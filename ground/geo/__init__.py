"""Readers and writers of geospatial vector and raster files."""
