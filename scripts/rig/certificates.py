"""Certificates for servers that speak TLS. They protect nothing but loopback tests."""

from __future__ import annotations

import shutil
from pathlib import Path

from . import cache, packages
from .shell import run


def folder() -> Path:
    """Holds NAME.pem and NAME.key for `ca`, `other-ca`, `server` (localhost) and `client` (cdc), and client.p12."""
    return cache.entry("certificates", issue)


def issue(target: Path) -> None:
    openssl = shutil.which("openssl") or packages.conda("openssl", "openssl") / "bin" / "openssl"
    target.mkdir(mode=0o700)

    def sign(name: str, subject: str, extensions: str, *signer: str) -> None:
        (target / "extensions").write_text(extensions)
        run(openssl, "req", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={subject}", "-keyout", f"{name}.key",
            "-out", "request", cwd=target)
        run(openssl, "x509", "-req", "-in", "request", "-days", 36500, "-extfile", "extensions", "-out", f"{name}.pem",
            *signer, cwd=target)

    for authority in ("ca", "other-ca"):
        sign(authority, f"rowtide {authority}", "basicConstraints=critical,CA:true", "-signkey", f"{authority}.key")
    by_ca = ("-CA", "ca.pem", "-CAkey", "ca.key", "-CAcreateserial")
    sign("server", "localhost", "subjectAltName=DNS:localhost", *by_ca)
    sign("client", "cdc", "extendedKeyUsage=clientAuth", *by_ca)
    run(openssl, "pkcs12", "-export", "-in", "client.pem", "-inkey", "client.key", "-passout", "pass:secret",
        "-out", "client.p12", cwd=target)
