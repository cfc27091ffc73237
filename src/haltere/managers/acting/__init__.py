"""The action managers: from columns of the action to what the motors do."""
