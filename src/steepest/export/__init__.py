"""A model for people and programs without Python: as a query, or in a table for a paper."""
