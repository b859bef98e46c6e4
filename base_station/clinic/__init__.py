"""Carrying records from homes to a clinic, and orders back, through storage that nobody trusts."""
