"""The model of a fly or an arena, which users edit as an `MjSpec` or as a dm_control tree."""
