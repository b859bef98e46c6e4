"""How each shipped model is made. Nothing else in the toolchain imports these."""
