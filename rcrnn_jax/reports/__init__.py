"""A sweep's tables, plots and HTML page."""
