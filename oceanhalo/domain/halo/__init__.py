"""Ghost cells: `fill` copies the owners' values into them, and `fold` adds them back to their owners."""
