"""Settings for the adapters' tests."""

from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    bundle = Path(pytest.importorskip("certifi").where()).read_bytes()
    path = tmp_path_factory.mktemp("tls") / "one.pem"
    path.write_bytes(b"".join(bundle.partition(b"-----END CERTIFICATE-----")[:2]))
    return path


@pytest.fixture(autouse=True)
def small_trust_store(monkeypatch, one_certificate):
    """Nothing here uses TLS, and each SDK client would spend most of its test loading a full bundle."""
    monkeypatch.setenv("SSL_CERT_FILE", str(one_certificate))
