"""A run as a function of some inputs, for optimisers, the Taylor test and other libraries' autodiff."""
