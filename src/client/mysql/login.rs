//! From a TCP connection to an authenticated session.

use std::pin::Pin;
use std::time::Duration;

use openssl::rsa::{Padding, Rsa};
use openssl::sha::{sha1, sha256};
use secrecy::ExposeSecret;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::cursor::{Cursor, Decoded, Malformed};
use super::fault::{no_tls, tls_error, unknown_plugin, unreachable};
use super::tls;
use super::wire::{MAX_PACKET, READ_SIZE, Wire};
use crate::config::mysql::{MysqlSettings, SslMode};
use crate::model::Result;

const KEEPALIVE: Duration = Duration::from_secs(15);

/// Long passwords, protocol 4.1, transactions, its authentication, several statements in a query, several results of a
/// query and of a prepared statement, and plugins with answers of any length.
const CAPABILITIES: u32 = 0x1 | 0x200 | 0x2000 | 0x8000 | 0x1_0000 | 0x2_0000 | 0x4_0000 | 0x8_0000 | 0x20_0000;
const TLS: u32 = 0x800;
const UTF8MB4: u8 = 45;

const NATIVE: &str = "mysql_native_password";
const CACHING_SHA2: &str = "caching_sha2_password";
const SHA256: &str = "sha256_password";
const CLEAR: &str = "mysql_clear_password";

struct Challenge {
    plugin: String,
    nonce: Vec<u8>,
}

pub async fn log_in(settings: &MysqlSettings) -> Result<Wire> {
    let socket = TcpStream::connect((settings.host.as_str(), settings.port)).await.map_err(unreachable)?;
    socket.set_nodelay(true).map_err(unreachable)?;
    SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE)).map_err(unreachable)?;
    let mut wire = Wire::new(socket, 0);
    let (offered, mut challenge) = read_greeting(&wire.receive().await?)?;
    let secure = match settings.tls.mode {
        SslMode::Disabled => false,
        _ if offered & TLS != 0 => true,
        SslMode::Preferred => false,
        _ => return Err(no_tls()),
    };

    let mut response = (if secure { CAPABILITIES | TLS } else { CAPABILITIES }).to_le_bytes().to_vec();
    response.extend((MAX_PACKET as u32).to_le_bytes());
    response.push(UTF8MB4);
    response.extend([0; 23]);
    if secure {
        wire.send(&response).await?;
        let ssl = tls::session(&settings.tls, &settings.host)?;
        // OpenSSL asks for one record at a time.
        let socket = BufReader::with_capacity(READ_SIZE, wire.socket);
        let mut stream = SslStream::new(ssl, socket).map_err(tls_error)?;
        Pin::new(&mut stream).connect().await.map_err(tls_error)?;
        wire = Wire::new(stream, wire.sequence);
    }

    // The server asks again if the account has another plugin than this.
    if challenge.plugin != CACHING_SHA2 {
        challenge.plugin = NATIVE.into();
    }
    let password = settings.password.as_ref().map_or("", |password| password.expose_secret());
    let login = Login { password: password.as_bytes(), secure, mode: settings.tls.mode };
    let proof = login.answer(&challenge)?;
    for part in [settings.user.as_bytes(), &[0, proof.len() as u8], &proof, challenge.plugin.as_bytes(), &[0]] {
        response.extend(part);
    }
    wire.send(&response).await?;
    login.finish(&mut wire, challenge).await?;
    Ok(wire)
}

fn read_greeting(greeting: &[u8]) -> Decoded<(u32, Challenge)> {
    let mut input = Cursor(greeting);
    if input.u8()? != 10 {
        return Err(Malformed("the server's greeting"));
    }
    let (_version, _thread) = (input.terminated(), input.u32()?);
    let (nonce_start, _filler, low) = (input.take(8)?, input.u8()?, input.u16()?);
    let (_charset_and_status, high, _reserved) = (input.take(3)?, input.u16()?, input.take(11)?);
    let (nonce_end, _terminator) = (input.take(12)?, input.u8()?);
    let plugin = String::from_utf8_lossy(input.terminated()).into_owned();
    Ok((u32::from(high) << 16 | u32::from(low), Challenge { plugin, nonce: [nonce_start, nonce_end].concat() }))
}

struct Login<'a> {
    password: &'a [u8],
    secure: bool,
    mode: SslMode,
}

impl Login<'_> {
    fn answer(&self, Challenge { plugin, nonce }: &Challenge) -> Result<Vec<u8>> {
        Ok(match plugin.as_str() {
            NATIVE | CACHING_SHA2 if self.password.is_empty() => Vec::new(),
            NATIVE => {
                let hash = sha1(self.password);
                xor(&hash, &sha1(&[&nonce[..], &sha1(&hash)].concat()))
            }
            CACHING_SHA2 => {
                let hash = sha256(self.password);
                xor(&hash, &sha256(&[&sha256(&hash), &nonce[..]].concat()))
            }
            SHA256 if self.secure || self.password.is_empty() => self.in_clear(),
            SHA256 => vec![1], // Asks for the server's key.
            CLEAR if self.secure && self.mode != SslMode::Preferred => self.in_clear(),
            other => return Err(unknown_plugin(other)),
        })
    }

    async fn finish(&self, wire: &mut Wire, mut challenge: Challenge) -> Result<()> {
        loop {
            let answer = match &wire.receive().await?[..] {
                [0, ..] => return Ok(()),
                [0xfe, switch @ ..] => {
                    let mut input = Cursor(switch);
                    let plugin = String::from_utf8_lossy(input.terminated()).into_owned();
                    challenge = Challenge { plugin, nonce: input.0.iter().copied().take(20).collect() };
                    self.answer(&challenge)?
                }
                // The server had the password in its cache, or it wants the password itself.
                [1, 3] => continue,
                [1, 4] if self.secure => self.in_clear(),
                [1, 4] => vec![2], // Asks for the server's key.
                [1, key @ ..] => self.encrypted(key, &challenge.nonce).ok_or(Malformed("the server's public key"))?,
                _ => return Err(Malformed("the server's answer to the login").into()),
            };
            wire.send(&answer).await?;
        }
    }

    fn in_clear(&self) -> Vec<u8> {
        [self.password, &[0]].concat()
    }

    fn encrypted(&self, key: &[u8], nonce: &[u8]) -> Option<Vec<u8>> {
        let key = Rsa::public_key_from_pem(key).ok()?;
        let mut sealed = vec![0; key.size() as usize];
        key.public_encrypt(&xor(&self.in_clear(), nonce), &mut sealed, Padding::PKCS1_OAEP).ok()?;
        Some(sealed)
    }
}

fn xor(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    bytes.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}
