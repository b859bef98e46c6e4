"""Every record that belts sent, and when it happened."""
