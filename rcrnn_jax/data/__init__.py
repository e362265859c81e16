"""From a table to posts: the loader, timelines, labels and splits."""
