"""Files and Python objects as tables, and back. Every cell stays as it was given."""
