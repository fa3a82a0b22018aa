"""Time steppers and physics, written as stencils."""
