"""Orthorectification of a scouting flight into a mosaic, classified zones and a prescription."""
