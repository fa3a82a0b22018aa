"""Commands and their terminal output."""
