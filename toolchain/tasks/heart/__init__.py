"""Making and measuring the belt's heart model."""
