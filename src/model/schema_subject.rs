//! A schema registry's subject, with the schema whose id Avro records carry.

use std::sync::{Arc, OnceLock};

#[derive(Debug)]
pub struct SchemaSubject {
    /// The subject's name in the registry.
    pub name: String,
    /// Keys and values may have different registries.
    pub is_key: bool,
    /// UTF-8.
    pub schema: Arc<[u8]>,
    /// The schema's id. Until the registry has given it, records have a blank in its place.
    pub id: OnceLock<u32>,
}
