"""From rows to tagged rows: in memory or streamed, alone or with the state that earlier calls left."""
