"""Tables and plots of a campaign's records."""
