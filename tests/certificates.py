"""Self-signed certificates for tests."""

import subprocess
from pathlib import Path


def certificate(folder, hosts="DNS:localhost,IP:127.0.0.1"):
    """The paths of a certificate, by default for loopback, and of its key."""
    cert, key = Path(folder) / "cert.pem", Path(folder) / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes"
    names = ["-subj", f"/CN={Path(folder).name}", "-addext", f"subjectAltName={hosts}"]
    files = ["-keyout", key, "-out", cert]
    subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)
    return cert, key
