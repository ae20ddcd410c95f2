"""What a run is asked for, which is its specification, and the figures that it finds."""
