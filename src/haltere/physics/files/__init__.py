"""From the files of a robot's maker to an `MjSpec`."""
