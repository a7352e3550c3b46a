"""What a column is, and how raw values become numbers."""
