//! Opening a connection up to the point where it is encrypted, or known not to be.

use std::future::{Ready, ready};
use std::io;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};

use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslContextBuilder, SslVerifyMode};
use openssl::x509::{X509, X509VerifyResult};
use secrecy::ExposeSecret;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadBuf};
use tokio_openssl::SslStream;
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

use super::pace::Pace;
use super::socket::Socket;
use super::{Encryption, Refusal, fault};
use crate::config::postgres::{PostgresSettings, SslMode, TlsSettings};
use crate::model::{Error, Result};
use crate::source;

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
const READ_BUFFER: usize = 256 << 10;

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// A connection on which the start-up message comes next.
pub struct Transport {
    stream: Box<dyn Duplex>,
    /// The hash of the server's certificate, which ties SCRAM to this TLS session.
    pub end_point: Option<Vec<u8>>,
}

impl Transport {
    pub(super) async fn open(
        settings: &PostgresSettings,
        encryption: Encryption,
        pace: Pace,
    ) -> std::result::Result<Self, Refusal> {
        let mut socket =
            Socket::connect(&settings.host, settings.port, settings.tcp_keepalive, pace).await.map_err(fault::cut)?;
        let mut answer = b'N';
        if encryption != Encryption::Off {
            socket.write_all(&SSL_REQUEST).await.map_err(fault::cut)?;
            // One byte and no more, so that nothing sent in the clear passes for part of the session.
            answer = socket.read_u8().await.map_err(fault::cut)?;
        }
        let socket = BufReader::with_capacity(READ_BUFFER, socket);
        match answer {
            b'N' if encryption == Encryption::On => Err(fault::no_tls()),
            b'N' => Ok(Self { stream: Box::new(socket), end_point: None }),
            b'S' => {
                let mut stream = SslStream::new(session(settings)?, socket).map_err(unusable)?;
                if let Err(error) = Pin::new(&mut stream).connect().await {
                    let verdict = Some(stream.ssl().verify_result()).filter(|result| *result != X509VerifyResult::OK);
                    let verdict = verdict.filter(|_| verifies(settings.tls.mode));
                    return Err(fault::handshake(&error, verdict.map(|why| format!(" ({why})")).unwrap_or_default()));
                }
                let end_point = stream.ssl().peer_certificate().and_then(|certificate| end_point(&certificate));
                Ok(Self { stream: Box::new(stream), end_point })
            }
            _ => Err(fault::cut("the answer is not that of a PostgreSQL server that takes connections").into()),
        }
    }
}

fn verifies(mode: SslMode) -> bool {
    matches!(mode, SslMode::VerifyCa | SslMode::VerifyFull)
}

/// `tls-server-end-point` of RFC 5929.
fn end_point(certificate: &X509) -> Option<Vec<u8>> {
    let digest = match certificate.signature_algorithm().object().nid().signature_algorithms()?.digest {
        Nid::MD5 | Nid::SHA1 => MessageDigest::sha256(),
        other => MessageDigest::from_nid(other)?,
    };
    Some(certificate.digest(digest).ok()?.to_vec())
}

fn session(settings: &PostgresSettings) -> Result<Ssl> {
    let tls = &settings.tls;
    let mut context = source::tls::context().map_err(unusable)?;
    if verifies(tls.mode) {
        context.set_verify(SslVerifyMode::PEER);
        trust(&mut context, tls)?;
    }
    identify(&mut context, tls)?;
    source::tls::session(context, &settings.host, tls.mode == SslMode::VerifyFull).map_err(unusable)
}

fn trust(context: &mut SslContextBuilder, tls: &TlsSettings) -> Result<()> {
    let in_home = || Some(std::env::home_dir()?.join(".postgresql/root.crt")).filter(|path| path.exists());
    let path = tls.root_certificate.clone().or_else(in_home).filter(|path| path != Path::new("system"));
    let Some(path) = path.or_else(|| openssl_probe::probe().cert_file) else {
        return Err(Error::fatal("there is no authority to verify the server with", "Set database.sslrootcert"));
    };
    let authorities = load("database.sslrootcert", &path, certificates)?;
    authorities.into_iter().try_for_each(|authority| context.cert_store_mut().add_cert(authority)).map_err(unusable)
}

fn identify(context: &mut SslContextBuilder, tls: &TlsSettings) -> Result<()> {
    let Some(path) = tls.key.as_ref().or(tls.certificate.as_ref()) else { return Ok(()) };
    let password = tls.key_password.as_ref().map_or("", |password| password.expose_secret());
    let (key, mut chain) = load("database.sslkey", path, |bytes| {
        if let Ok(bundle) = Pkcs12::from_der(bytes) {
            let bundle = bundle.parse2(password).ok()?;
            return Some((bundle.pkey?, bundle.cert.into_iter().chain(bundle.ca.into_iter().flatten()).collect()));
        }
        let key = PKey::private_key_from_pem_passphrase(bytes, password.as_bytes())
            .or_else(|_| PKey::private_key_from_der(bytes))
            .or_else(|_| PKey::private_key_from_pkcs8_passphrase(bytes, password.as_bytes()));
        Some((key.ok()?, Vec::new()))
    })?;
    if let Some(path) = &tls.certificate {
        chain = load("database.sslcert", path, certificates)?;
    }
    let mut chain = chain.into_iter();
    let own =
        chain.next().ok_or_else(|| Error::fatal("the client's key has no certificate", "Set database.sslcert"))?;
    context.set_certificate(&own).map_err(unusable)?;
    chain.try_for_each(|issuer| context.add_extra_chain_cert(issuer)).map_err(unusable)?;
    context.set_private_key(&key).map_err(unusable)
}

fn certificates(bytes: &[u8]) -> Option<Vec<X509>> {
    let pem = X509::stack_from_pem(bytes).ok().filter(|found| !found.is_empty());
    pem.or_else(|| Some(vec![X509::from_der(bytes).ok()?]))
}

fn load<T>(option: &str, path: &Path, parse: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
    let refuse = |why: &dyn std::fmt::Display| {
        Error::fatal(format!("cannot read {}: {why}", path.display()), format!("Correct {option}"))
    };
    let bytes = std::fs::read(path).map_err(|error| refuse(&error))?;
    parse(&bytes).ok_or_else(|| refuse(&"it is in no known format, or database.sslpassword does not open it"))
}

fn unusable(error: ErrorStack) -> Error {
    Error::fatal(
        format!("cannot set TLS up: {error}"),
        "Check that database.sslcert and database.sslkey belong together",
    )
}

impl AsyncRead for Transport {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Transport {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl TlsStream for Transport {
    fn channel_binding(&self) -> ChannelBinding {
        self.end_point.clone().map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

/// Hands tokio-postgres a transport as it is, so that both kinds of connection negotiate TLS in one way.
pub struct Negotiated;

impl TlsConnect<Transport> for Negotiated {
    type Stream = Transport;
    type Error = io::Error;
    type Future = Ready<io::Result<Transport>>;

    fn connect(self, transport: Transport) -> Self::Future {
        ready(Ok(transport))
    }
}
