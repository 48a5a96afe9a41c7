//! A schema that records name by the id which a registry gives it.

use std::sync::{Arc, OnceLock};

#[derive(Debug)]
pub struct SchemaSubject {
    /// What the registry keeps the schema under.
    pub name: String,
    /// Keys and values may have different registries.
    pub is_key: bool,
    /// UTF-8.
    pub schema: Arc<[u8]>,
    /// Until it is known, records have a blank in its place.
    pub id: OnceLock<u32>,
}
