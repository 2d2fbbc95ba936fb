"""Declaring tools: their schemas, their context, and who may call them."""
