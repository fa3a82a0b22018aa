"""The language of stencils: expressions, their graph, and the table of operations."""
