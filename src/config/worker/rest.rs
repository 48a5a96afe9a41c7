//! The REST API's listener and authentication.

use secrecy::SecretString;

use crate::config::Options;
use crate::config::http::{address, is_loopback};

const ANONYMOUS: &str = "rest.allow.anonymous";

#[derive(Clone)]
pub struct RestSettings {
    /// `host:port`.
    pub listen: String,
    pub advertised_host: Option<String>,
    pub advertised_port: Option<u16>,
    pub login: Option<(String, SecretString)>,
    /// `rest.allow.anonymous`: a proxy or firewall controls access.
    pub is_open: bool,
}

impl RestSettings {
    pub(super) fn read(options: &mut Options) -> Self {
        let listen = read_listener(options);
        let is_open = options.flag(ANONYMOUS, false, "");
        let login = match (options.optional("rest.username", ""), options.secret("rest.password", "")) {
            (Some(user), Some(password)) => Some((user, password)),
            (None, None) => None,
            _ => {
                options.fault("rest.username", "goes together with rest.password; set both");
                None
            }
        };
        let has_extensions = options.optional("rest.extension.classes", "").is_some();
        if login.is_none() && !is_open {
            let remedy = format!("set rest.username and rest.password, or {ANONYMOUS}=true");
            if !is_loopback(&listen) {
                options.fault("listeners", format!("{listen} would let other machines change connectors; {remedy}"));
            } else if has_extensions {
                options
                    .fault("rest.extension.classes", format!("names Java code, which guards nothing here; {remedy}"));
            }
        }
        Self {
            listen,
            advertised_host: options.optional("rest.advertised.host.name", ""),
            advertised_port: Some(options.number("rest.advertised.port", 0, 1..=u16::MAX, "")).filter(|&port| port > 0),
            login,
            is_open,
        }
    }
}

fn read_listener(options: &mut Options) -> String {
    let older = format!("{}:{}", options.text("rest.host.name", "", ""), options.text("rest.port", "8083", ""));
    let given = options.text("listeners", &older, "").to_ascii_lowercase();
    address(&given).unwrap_or_else(|| {
        let fault = if given.contains("https:") {
            "asks for TLS, which a worker does not serve; listen on http://127.0.0.1:8083 behind a proxy that does"
        } else {
            "is not one address; write http://127.0.0.1:8083 or http://0.0.0.0:8083"
        };
        options.fault("listeners", fault);
        "127.0.0.1:0".into()
    })
}
