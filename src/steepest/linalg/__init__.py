"""Ways to solve with a Gram matrix or a Hessian."""
