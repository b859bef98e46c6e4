"""Training, enrolment and evaluation of swallow models."""
