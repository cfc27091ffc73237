"""The commands that record a simulation, and set a real robot's logs beside one."""
