"""A model script served over each provider's HTTP protocol, on loopback."""

from actant_testing.fakes.provider_server.server import ProviderServer, ReceivedRequest

__all__ = ["ProviderServer", "ReceivedRequest"]
