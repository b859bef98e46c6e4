"""The station's belts: reaching, syncing, updating and overseeing them."""
