"""What a fly senses."""
