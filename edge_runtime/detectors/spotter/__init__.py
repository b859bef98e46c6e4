"""A network that scores every frame, and the rules that make events of the scores."""
