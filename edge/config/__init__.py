"""Validated configuration models: the rig and the job."""
