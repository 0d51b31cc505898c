"""What each command's result shows, as blocks."""
