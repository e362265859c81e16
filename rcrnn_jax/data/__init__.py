"""Tables of posts: reading, writing, timelines, labels and splits."""
