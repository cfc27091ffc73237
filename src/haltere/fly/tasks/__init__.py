"""The registered fly tasks."""
