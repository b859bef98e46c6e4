"""What an engineer does with a belt over its link: check it, watch it, and record with it."""
