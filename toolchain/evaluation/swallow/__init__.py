"""Scoring swallows as Khlaifi et al. (2019) do."""
