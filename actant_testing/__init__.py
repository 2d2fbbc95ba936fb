"""Breaks agents on purpose and checks what survives."""
