"""Orthorectification and classification of camera frames."""
