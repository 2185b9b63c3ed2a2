"""The operator's console: an HTTP server and its pages. It calls the same functions as the commands."""
