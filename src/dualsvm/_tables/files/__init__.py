"""Table files: reading their cells, and writing them."""
