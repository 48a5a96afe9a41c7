//! Java's trust stores and key stores, as PEM text.

use super::store::CertificateStore;
use crate::config::sink::TlsMaterial;
use crate::model::Result;

/// The certificates and, if it is needed, the key.
pub fn read(material: &TlsMaterial, needs_key: bool) -> Result<(String, String)> {
    let store = CertificateStore::from(material);
    if needs_key {
        return store.identity_as_pem().map(|identity| (identity.chain, identity.key));
    }
    Ok((store.certificates_as_pem()?, String::new()))
}
