"""The ocean models against exact answers and measurements."""
