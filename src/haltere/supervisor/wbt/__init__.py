"""Reading Webots' worlds: from text to a tree of nodes, and from that to an `MjSpec`."""
