"""Detectors turn audio into events. Each method has a folder."""
