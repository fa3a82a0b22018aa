"""The same equations and time stepper in oceanhalo, Devito, JAX and NumPy."""
