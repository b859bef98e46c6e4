"""The workbench in the browser: see, hear and correct events, measure the model and adapt it."""
