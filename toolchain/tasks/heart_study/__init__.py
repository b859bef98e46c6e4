"""Five published ways to classify 10 s clips, compared on one data set."""
