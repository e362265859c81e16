"""From raw text to word ids and vectors."""
