"""Carrying records from homes to a clinic, and orders back, through storage that nobody trusts."""

# A station's folder that holds one of these is a home or a clinic.
HOME_KEY, CLINIC_KEY = "home.key", "clinic.key"
