"""One reader per format. Each offers a `part.Part`, which comes in pieces of bounded size."""
