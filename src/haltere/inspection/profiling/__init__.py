"""Where a step's time goes, and what cheaper physics would gain and change."""
