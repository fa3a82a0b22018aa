"""A real package, since a dependency installs one of the same name that would otherwise win."""
