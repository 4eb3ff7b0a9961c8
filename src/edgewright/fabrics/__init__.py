"""From a kernel to the configuration of a reconfigurable array."""
