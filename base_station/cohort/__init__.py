"""Figures across wearers: a row for each wearer and day, hour or meal, and a page on the groups."""
