"""When a run stops, and whether it has stopped at a minimum. None of this changes a method."""
