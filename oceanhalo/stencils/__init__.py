"""From a Python function to kernel source. Nothing here needs a device."""
