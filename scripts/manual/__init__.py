"""The manual as a site, and its pictures."""
