"""Orthomosaic tools: graded datasets from field trials, and nitrogen and stress maps of fields."""
