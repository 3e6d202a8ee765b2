"""Races: several methods on one problem, from the same start."""
