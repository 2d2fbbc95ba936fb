"""Finds the faults that nobody thought to write a test for."""
