"""HTML reports and JSON summaries of flights and jobs."""
