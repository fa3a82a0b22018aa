"""Users' files: bathymetry, forcing, tables and settings."""
