"""Small frozen values and mergeable summaries that every layer shares."""
