"""Settings, checks of options, and threads: what every layer shares."""
