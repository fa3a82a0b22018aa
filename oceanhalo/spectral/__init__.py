"""The distributed Fourier transform."""
