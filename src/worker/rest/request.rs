//! A request to the REST API, with its whole body.

use axum::http::HeaderName;
use axum::http::request::Parts;

pub struct ApiRequest {
    pub head: Parts,
    pub body: String,
}

impl ApiRequest {
    pub fn method(&self) -> &str {
        match self.head.method.as_str() {
            "HEAD" => "GET",
            other => other,
        }
    }

    pub fn header(&self, name: HeaderName) -> &str {
        self.head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// Whether the query has this pair. A name may come several times.
    pub fn has(&self, name: &str, value: &str) -> bool {
        let mut pairs = url::form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes());
        pairs.any(|pair| pair.0 == name && pair.1.eq_ignore_ascii_case(value))
    }

    pub fn flag(&self, name: &str) -> bool {
        self.has(name, "true")
    }
}
