"""What flies stand on."""
