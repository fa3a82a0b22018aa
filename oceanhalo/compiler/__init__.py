"""From a traced graph to the source of a kernel. Nothing here needs a device."""
