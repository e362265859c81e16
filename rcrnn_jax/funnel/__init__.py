"""From tagged posts to who is at which stage, how many there are, and how they move."""
