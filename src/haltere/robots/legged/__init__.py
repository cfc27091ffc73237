"""From a legged robot's file to a walking task: the work of `haltere new`."""
