"""The step loop and the managers that declare a task."""
