"""What gradients cost, against the forward run, JAX and Devito."""
