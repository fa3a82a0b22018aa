"""Model, with its clock, its time steppers and its part of a checkpoint. The physics is in the applications."""
