"""Heart sounds: from a network's frames to a clip's verdict, and from clips to a person's."""
