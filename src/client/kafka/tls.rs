//! A client's certificates, as librdkafka takes them.

use rdkafka::ClientConfig;

use crate::client::tls::CertificateStore;
use crate::config::sink::ClientSettings;
use crate::model::Result;

pub fn configure(settings: &ClientSettings, config: &mut ClientConfig) -> Result<()> {
    match &settings.trust {
        Some(trust) => config.set("ssl.ca.pem", CertificateStore::from(trust).certificates_as_pem()?),
        // A built-in OpenSSL does not know where this system keeps its authorities.
        None => config.set("ssl.ca.location", "probe"),
    };
    if let Some(identity) = &settings.identity {
        let pem = CertificateStore::from(identity).identity_as_pem()?;
        config.set("ssl.certificate.pem", pem.chain).set("ssl.key.pem", pem.key);
    }
    Ok(())
}
