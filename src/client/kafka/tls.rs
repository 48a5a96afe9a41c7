//! A client's certificates, as librdkafka takes them.

use rdkafka::ClientConfig;

use crate::client::tls::pem::read;
use crate::config::sink::ClientSettings;
use crate::model::Result;

pub fn configure(settings: &ClientSettings, config: &mut ClientConfig) -> Result<()> {
    match &settings.trust {
        Some(trust) => config.set("ssl.ca.pem", read(trust, false)?.0),
        // A built-in OpenSSL does not know where this system keeps its authorities.
        None => config.set("ssl.ca.location", "probe"),
    };
    if let Some(identity) = &settings.identity {
        let (chain, key) = read(identity, true)?;
        config.set("ssl.certificate.pem", chain).set("ssl.key.pem", key);
    }
    Ok(())
}
