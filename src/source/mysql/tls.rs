//! What to trust and whom to claim to be, for the query connections and the binlog's alike.

use std::sync::OnceLock;

use mysql_async::{ClientIdentity, Opts, OptsBuilder, SslOpts};
use openssl::error::ErrorStack;
use openssl::pkcs12::{ParsedPkcs12_2, Pkcs12};
use openssl::ssl::{Ssl, SslConnector, SslMethod, SslVerifyMode};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;
use secrecy::ExposeSecret;

use crate::config::mysql::{SslMode, Store, TlsSettings};
use crate::model::{Error, Result};

pub fn for_queries(settings: &TlsSettings) -> Result<OptsBuilder> {
    let mut options = SslOpts::default()
        .with_danger_accept_invalid_certs(!verifies(settings.mode))
        .with_danger_skip_domain_validation(settings.mode != SslMode::VerifyIdentity);
    if let Some(store) = &settings.truststore {
        let encoded = |root: &X509| Ok(root.to_der().map_err(refused)?.into());
        let roots = authorities(store)?.iter().map(encoded).collect::<Result<_>>()?;
        options = options.with_root_certs(roots).with_disable_built_in_roots(true);
    }
    if let Some(store) = &settings.keystore {
        let content = read(store)?;
        identity(store, &content)?;
        let identity = ClientIdentity::new(content.into()).with_password(password(store).to_owned());
        options = options.with_client_identity(Some(identity));
    }
    let options = OptsBuilder::default().ssl_opts(options);
    if verifies(settings.mode) || settings.keystore.is_some() {
        return Ok(options);
    }
    // A new TLS context parses all the system's authorities, which is most of a start's time. Copies of these options
    // share one, and it depends on no file that could be renewed.
    static TRUSTING: OnceLock<Opts> = OnceLock::new();
    Ok(OptsBuilder::from_opts(TRUSTING.get_or_init(|| options.into()).clone()))
}

pub fn for_binlog(settings: &TlsSettings, host: &str) -> Result<Ssl> {
    let roots = settings.truststore.as_ref().map(authorities).transpose()?;
    let identity = settings.keystore.as_ref().map(|store| identity(store, &read(store)?)).transpose()?;
    let build = || {
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        builder.set_read_ahead(true);
        if !verifies(settings.mode) {
            builder.set_verify(SslVerifyMode::NONE);
        } else if let Some(roots) = roots {
            let mut trusted = X509StoreBuilder::new()?;
            roots.into_iter().try_for_each(|root| trusted.add_cert(root))?;
            builder.set_cert_store(trusted.build());
        } else if let Some(file) = openssl_probe::probe().cert_file {
            builder.set_ca_file(file)?;
        }
        if let Some(ParsedPkcs12_2 { pkey: Some(key), cert: Some(certificate), ca }) = identity {
            builder.set_certificate(&certificate)?;
            builder.set_private_key(&key)?;
            ca.into_iter().flatten().try_for_each(|issuer| builder.add_extra_chain_cert(issuer))?;
        }
        builder.build().configure()?.verify_hostname(settings.mode == SslMode::VerifyIdentity).into_ssl(host)
    };
    build().map_err(refused)
}

fn verifies(mode: SslMode) -> bool {
    matches!(mode, SslMode::VerifyCa | SslMode::VerifyIdentity)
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

fn identity(store: &Store, content: &[u8]) -> Result<ParsedPkcs12_2> {
    Some(unpack(store, content)?)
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
