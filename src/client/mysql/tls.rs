//! What to trust and whom to claim to be.

use openssl::error::ErrorStack;
use openssl::pkcs12::{ParsedPkcs12_2, Pkcs12};
use openssl::ssl::{Ssl, SslVerifyMode};
use openssl::x509::X509;
use secrecy::ExposeSecret;

use crate::client;
use crate::config::mysql::{SslMode, Store, TlsSettings};
use crate::model::{Error, Result};

pub fn session(settings: &TlsSettings, host: &str) -> Result<Ssl> {
    let roots = settings.truststore.as_ref().map(authorities).transpose()?;
    let identity = settings.keystore.as_ref().map(identity).transpose()?;
    let build = || {
        let mut context = client::tls::context()?;
        if matches!(settings.mode, SslMode::VerifyCa | SslMode::VerifyIdentity) {
            context.set_verify(SslVerifyMode::PEER);
            if let Some(roots) = roots {
                roots.into_iter().try_for_each(|root| context.cert_store_mut().add_cert(root))?;
            } else {
                client::tls::trust_system(&mut context)?;
            }
        }
        if let Some(ParsedPkcs12_2 { pkey: Some(key), cert: Some(certificate), ca }) = identity {
            context.set_certificate(&certificate)?;
            context.set_private_key(&key)?;
            ca.into_iter().flatten().try_for_each(|issuer| context.add_extra_chain_cert(issuer))?;
        }
        client::tls::session(context, host, settings.mode == SslMode::VerifyIdentity)
    };
    build().map_err(refused)
}

fn refused(error: ErrorStack) -> Error {
    Error::fatal(format!("cannot set up TLS: {error}"), "Check database.ssl.truststore and database.ssl.keystore")
}

fn password(store: &Store) -> &str {
    store.password.as_ref().map_or("", |password| password.expose_secret())
}

fn fault(store: &Store, cause: impl std::fmt::Display, remedy: impl Into<String>) -> Error {
    Error::fatal(format!("{} ({}) {cause}", store.option, store.path.display()), remedy)
}

fn read(store: &Store) -> Result<Vec<u8>> {
    let content = std::fs::read(&store.path)
        .map_err(|error| fault(store, format_args!("cannot be read: {error}"), "Check the path and its permissions"))?;
    if content.starts_with(&[0xfe, 0xed, 0xfe, 0xed]) {
        let path = store.path.display();
        let remedy = format!(
            "Convert it: keytool -importkeystore -srckeystore {path} -destkeystore {path}.p12 -deststoretype PKCS12"
        );
        return Err(fault(store, "is in Java's JKS format", remedy));
    }
    Ok(content)
}

fn unpack(store: &Store, content: &[u8]) -> Result<ParsedPkcs12_2> {
    let archive = Pkcs12::from_der(content)
        .map_err(|_| fault(store, "is not a PKCS #12 file", "Make one with `openssl pkcs12 -export`"))?;
    archive.parse2(password(store)).map_err(|_| {
        let remedy = format!("Check {}.password; a file under an obsolete cipher must be exported again", store.option);
        fault(store, "cannot be decrypted", remedy)
    })
}

fn identity(store: &Store) -> Result<ParsedPkcs12_2> {
    Some(unpack(store, &read(store)?)?)
        .filter(|parts| parts.pkey.is_some() && parts.cert.is_some())
        .ok_or_else(|| fault(store, "lacks a certificate or its key", "Export both into it"))
}

fn authorities(store: &Store) -> Result<Vec<X509>> {
    let content = read(store)?;
    let roots = match memchr::memmem::find(&content, b"-----BEGIN") {
        Some(start) => X509::stack_from_pem(&content[start..]).unwrap_or_default(),
        None => {
            let parts = unpack(store, &content)?;
            parts.cert.into_iter().chain(parts.ca.into_iter().flatten()).collect()
        }
    };
    if roots.is_empty() {
        return Err(fault(store, "holds no certificate", "Put the certificate of the server's authority in it"));
    }
    Ok(roots)
}
