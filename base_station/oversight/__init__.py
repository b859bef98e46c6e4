"""Noticing when a belt, a shirt or a delivery needs attention."""
