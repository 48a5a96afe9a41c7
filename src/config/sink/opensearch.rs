//! The options of the `opensearch` sink.

use super::{Address, Endpoint};
use crate::config::Options;
use crate::model::TableName;

#[derive(Clone, Debug)]
pub struct OpenSearchSettings {
    pub endpoint: Endpoint,
    pub trusts_async_translog: bool,
    format: String,
}

impl OpenSearchSettings {
    /// `None` for another sink, or after a fault.
    pub(super) fn read(options: &mut Options, address: Option<&Address>) -> Option<Self> {
        const FORMAT: &str = "sink.index.format";
        let format = options.text(FORMAT, "${schema}.${table}", "The name of each index in the `opensearch` sink.");
        let trusts_async_translog = options.flag(
            "sink.opensearch.allow.async.translog",
            false,
            "Accepts an index that answers before a document is on disk, and so may lose it.",
        );
        let address = address?;
        if !format.contains("${table}") || format.replace("${schema}", "").replace("${table}", "").contains("${") {
            options.fault(FORMAT, "needs `${table}`, and may have `${schema}`; write it as `shop-${table}`");
        }
        Some(Self { endpoint: Endpoint::read(options, address, "http")?, trusts_async_translog, format })
    }

    /// In lower case, and without the characters that an index cannot have or that would make it a pattern.
    pub fn index_of(&self, table: &TableName) -> String {
        let pieces = self.format.split("${table}").map(|piece| piece.replace("${schema}", &table.namespace));
        let name = pieces.collect::<Vec<_>>().join(&table.name).to_lowercase();
        name.replace(['\\', '/', '*', '?', '"', '<', '>', '|', ' ', ',', '#', ':'], "_")
    }
}
