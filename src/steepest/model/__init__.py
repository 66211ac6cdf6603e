"""The model of a table: fitting it, using it, showing it, and its file."""
