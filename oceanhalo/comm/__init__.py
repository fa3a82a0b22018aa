"""MPI: start-up, guards, placement and transports."""
