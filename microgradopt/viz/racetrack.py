"""The measures of a race, for the command line."""

AGAINST = ("steps", "evaluations", "time")
