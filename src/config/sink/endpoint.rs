//! `sink.url`, and the options that go with it.

use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::AddressUse;
use crate::config::Options;
use crate::config::client::ClientSettings;

/// `sink.url` and `sink.password`, for the sinks that take them. No message may quote either.
pub(super) struct Address {
    pub url: Option<SecretString>,
    pub password: Option<SecretString>,
    tls: ClientSettings,
}

impl Address {
    pub fn read(options: &mut Options) -> Self {
        Self {
            url: options.secret("sink.url", "The address of a sink other than Kafka and stdout."),
            password: options.secret("sink.password", "The password for `sink.url`, in place of one written in it."),
            tls: ClientSettings::read_tls(options, "sink."),
        }
    }

    fn has_tls(&self) -> bool {
        self.tls.trust.is_some() || self.tls.identity.is_some()
    }

    pub fn refuse_unused(&self, options: &mut Options, used: AddressUse) {
        if used != AddressUse::UrlAndTls && self.has_tls() {
            options.fault("sink.ssl.*", "is not read by this sink; remove it");
        }
        if used == AddressUse::None && (self.url.is_some() || self.password.is_some()) {
            options.fault("sink.url", "this sink takes no address or password; set sink.type, or remove them");
        }
    }
}

/// The address of a server that has one URL, a login and TLS.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// It has no user or password.
    pub url: Url,
    pub login: Option<(String, SecretString)>,
    /// Only its part about TLS is set.
    pub tls: ClientSettings,
}

impl Endpoint {
    /// `scheme` is the one without TLS, to which the other adds an `s`.
    pub(super) fn read(options: &mut Options, address: &Address, scheme: &str) -> Option<Self> {
        let text = address.url.as_ref().map_or("", |url| url.expose_secret().trim());
        // An `@` after the host is the rest of a password whose special characters are not escaped.
        let is_sound = |url: &Url| {
            url.scheme().strip_suffix('s').unwrap_or(url.scheme()) == scheme
                && url.has_host()
                && !url[url::Position::BeforePath..].contains('@')
        };
        let Some(mut url) = Url::parse(text).ok().filter(is_sound) else {
            let form = format!("{scheme}://user@host:port, or {scheme}s:// for TLS");
            options.fault("sink.url", format!("must be written as {form}, with the password in sink.password"));
            return None;
        };
        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let password = address.password.clone().or_else(|| Some(decode(url.password()?).into()));
        if url.username().is_empty() && password.is_some() {
            options.fault("sink.url", "has no user for the password; write it before the host, as user@host");
        }
        if url.scheme() == scheme && address.has_tls() {
            options.fault("sink.url", format!("asks for no TLS, and sink.ssl.* is set; start it with {scheme}s://"));
        }
        let login = (!url.username().is_empty()).then(|| (decode(url.username()), password.unwrap_or_default()));
        let _ = (url.set_password(None), url.set_username(""));
        Some(Self { url, login, tls: address.tls.clone() })
    }
}
