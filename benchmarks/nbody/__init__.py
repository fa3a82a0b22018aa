"""The N-body model beside JaxPM, the FFT beside scipy, and the memory that a particle takes."""
