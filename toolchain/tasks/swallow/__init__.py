"""The swallow spotter, which learns from simulated scenes."""
