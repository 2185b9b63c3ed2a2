"""Functions that run in worker processes. Only these modules may import the ground tools and their libraries."""
