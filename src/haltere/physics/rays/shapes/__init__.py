"""Where rays meet each kind of shape."""
