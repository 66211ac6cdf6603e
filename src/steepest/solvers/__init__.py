"""The exact solver, and the descent driver with its step rules. They reach rows only through a Dataset."""
