"""A sweep's tables and page."""
