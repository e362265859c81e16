"""From an export to labelled posts: filters, sheets to label, agreement, and joining labels back."""
