"""Finds the type of every variable, by trying the rules."""
