"""Self-signed certificates for tests."""

import subprocess
from pathlib import Path


def certificate(folder):
    """The paths of a certificate for loopback, and of its key."""
    cert, key = Path(folder) / "cert.pem", Path(folder) / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    files = ["-keyout", key, "-out", cert]
    subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)
    return cert, key
