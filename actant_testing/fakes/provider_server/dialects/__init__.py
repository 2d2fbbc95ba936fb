"""How each provider writes answers, streams and errors."""
