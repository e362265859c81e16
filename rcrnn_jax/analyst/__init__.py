"""The analyst's tools: preparing a corpus, sheets to label, agreement, suggestions, counts and the funnel."""
