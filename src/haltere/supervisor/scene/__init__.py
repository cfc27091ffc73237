"""A world as a tree of nodes and as a model, which is built again when the tree changes."""
