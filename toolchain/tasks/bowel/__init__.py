"""The bowel model that learns from simulated scenes."""
