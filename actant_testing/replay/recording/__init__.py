"""Saves histories from scenarios and from live servers."""
