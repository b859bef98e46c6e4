"""Keeping and showing what belts sent."""

# A station's folder that holds one of these is a home or a clinic.
HOME_KEY, CLINIC_KEY = "home.key", "clinic.key"
