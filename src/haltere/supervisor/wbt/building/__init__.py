"""From a tree of nodes to an `MjSpec`."""
