"""scikit-learn's conventions: validation, labels, weights, class pairs and attributes."""
