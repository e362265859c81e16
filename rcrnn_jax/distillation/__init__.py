"""One model teaches a fast one: the `transfer_set`, the `teacher`'s logits, and the two `side_by_side`."""
