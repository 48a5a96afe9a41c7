//! A connector's options.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Config(BTreeMap<String, String>);

impl Config {
    /// The key `name` is the connector's name, which is `shop` by default.
    pub fn set(mut self, key: &str, value: impl ToString) -> Config {
        self.0.insert(key.to_owned(), value.to_string());
        self
    }

    pub fn set_all(self, pairs: &[(&str, &str)]) -> Config {
        pairs.iter().fold(self, |config, (key, value)| config.set(key, value))
    }

    pub fn without(mut self, key: &str) -> Config {
        self.0.remove(key);
        self
    }

    /// Keys and values as bare payloads, which are far smaller.
    pub fn without_schemas(self) -> Config {
        self.set("key.converter.schemas.enable", false).set("value.converter.schemas.enable", false)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// As Kafka Connect's REST API takes it.
    pub fn to_json(&self) -> String {
        let mut options = self.0.clone();
        let name = options.remove("name").unwrap_or_else(|| "shop".to_owned());
        serde_json::json!({ "name": name, "config": options }).to_string()
    }
}
