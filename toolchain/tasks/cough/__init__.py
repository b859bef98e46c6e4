"""Coughs: a spotter that learns from real ones."""
