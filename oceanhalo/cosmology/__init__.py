"""The particle-mesh N-body model, with its run files, snapshots, benchmark and pictures."""
