"""What a table's cells and columns mean, and which of them to learn from."""
