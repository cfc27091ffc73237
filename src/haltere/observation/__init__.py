"""From terms to observation arrays. Knows no physics."""
