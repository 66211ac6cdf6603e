"""What the families share: their base classes, links, scores and tests."""
