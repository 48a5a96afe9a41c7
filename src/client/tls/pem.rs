//! Java's trust stores and key stores, as PEM text.

use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use secrecy::{ExposeSecret, SecretString};

use crate::config::sink::{TlsMaterial, TlsSource};
use crate::model::{Error, Result};

/// The certificates and, if it is needed, the key.
pub fn read(material: &TlsMaterial, needs_key: bool) -> Result<(String, String)> {
    let unusable = |why: String| {
        Error::fatal(
            format!("cannot use {}: {why}", material.option),
            "Give a PEM or PKCS12 store and its password. `keytool -importkeystore -deststoretype PKCS12` \
             also renews a store whose cipher is out of date",
        )
    };
    let content = match &material.source {
        TlsSource::File(path) => {
            std::fs::read(path).map_err(|error| unusable(format!("{}: {error}", path.display())))?
        }
        TlsSource::Pem(text) => text.expose_secret().into(),
    };
    let explain = |errors: ErrorStack| {
        let reason = errors.errors().first().and_then(|error| error.reason()).unwrap_or("no reason given");
        unusable(format!("the password is wrong, or the content is not what was expected ({reason})"))
    };
    let (certificates, key) = parse(&content, material, needs_key).map_err(explain)?;
    if certificates.is_empty() {
        return Err(unusable("it holds no certificate".into()));
    }
    let key = match key {
        Some(key) => key.private_key_to_pem_pkcs8().map_err(explain)?,
        None if needs_key => return Err(unusable("it holds no private key".into())),
        None => Vec::new(),
    };
    let chain: std::result::Result<Vec<_>, _> = certificates.iter().map(|certificate| certificate.to_pem()).collect();
    Ok((String::from_utf8_lossy(&chain.map_err(explain)?.concat()).into(), String::from_utf8_lossy(&key).into()))
}

type Contents = (Vec<X509>, Option<PKey<Private>>);

fn parse(content: &[u8], material: &TlsMaterial, needs_key: bool) -> std::result::Result<Contents, ErrorStack> {
    fn password(secret: &Option<SecretString>) -> &str {
        // The config has refused a NUL in it.
        secret.as_ref().map_or("", |secret| secret.expose_secret())
    }
    let text = String::from_utf8_lossy(content);
    if text.contains("-----BEGIN ") {
        let pem = rewrap(&text);
        let key =
            needs_key.then(|| PKey::private_key_from_pem_passphrase(&pem, password(&material.key_password).as_bytes()));
        return Ok((X509::stack_from_pem(&pem)?, key.transpose()?));
    }
    let store = Pkcs12::from_der(content)?.parse2(password(&material.store_password))?;
    Ok((store.cert.into_iter().chain(store.ca.into_iter().flatten()).collect(), store.pkey))
}

/// A properties file joins the lines of a PEM block, which Java accepts and OpenSSL does not.
fn rewrap(text: &str) -> Vec<u8> {
    let mut pem = Vec::new();
    for block in text.split("-----BEGIN ").skip(1) {
        let mut parts = block.split("-----");
        let (label, body) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let digits: Vec<_> = body.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
        pem.extend(format!("-----BEGIN {label}-----\n").bytes());
        pem.extend(digits.chunks(64).flat_map(|line| line.iter().chain(b"\n")));
        pem.extend(format!("-----END {label}-----\n").bytes());
    }
    pem
}
