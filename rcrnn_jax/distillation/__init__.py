"""One model teaches a fast one: the `material`, the teacher's `lessons`, and the two `side_by_side`."""
