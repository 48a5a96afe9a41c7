//! Authentication, and protection from cross-site requests and DNS rebinding. Listening on loopback alone does not stop
//! a web page that the machine's user has open.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use openssl::memcmp;
use openssl::sha::sha256;
use secrecy::{ExposeSecret, SecretString};

use super::reply::ApiError;
use crate::config::http::is_loopback;
use crate::config::worker::RestSettings;

pub async fn guard(State(settings): State<Arc<RestSettings>>, request: Request, next: Next) -> Response {
    match refusal(&settings, request.headers()) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    }
}

fn refusal(settings: &RestSettings, headers: &HeaderMap) -> Option<Response> {
    let [host, origin, authorization] =
        [HOST, ORIGIN, AUTHORIZATION].map(|name| headers.get(name).map(|value| value.to_str().unwrap_or("?")));
    let forbidden = |message: &str| Some(ApiError::new(StatusCode::FORBIDDEN, message).into_response());
    // A browser names the page that sends a request, and adds a login that it remembers.
    if origin.is_some_and(|origin| origin.split_once("://").is_none_or(|(_, site)| Some(site) != host)) {
        return forbidden("A request from another site's page is refused");
    }
    let is_advertised = |host: &str| {
        let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
        settings.advertised_host.as_ref().is_some_and(|advertised| advertised.eq_ignore_ascii_case(name))
    };
    match &settings.login {
        Some(login) if !authorization.is_some_and(|given| logs_in(given, login)) => {
            let refusal = ApiError::new(StatusCode::UNAUTHORIZED, "Give the worker's rest.username and rest.password");
            Some(([(WWW_AUTHENTICATE, "Basic realm=\"rowtide\", charset=\"UTF-8\"")], refusal).into_response())
        }
        // A site can have its own name resolve to loopback, and its pages then count as ours.
        None if !settings.is_open && host.is_some_and(|host| !is_loopback(host) && !is_advertised(host)) => {
            forbidden("This worker answers to localhost only. For another name, set rest.advertised.host.name")
        }
        _ => None,
    }
}

/// Compares the Basic credentials in constant time.
fn logs_in(authorization: &str, (user, password): &(String, SecretString)) -> bool {
    let given = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
    let given = given.and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded.trim()).ok()).unwrap_or_default();
    memcmp::eq(&sha256(&given), &sha256(format!("{user}:{}", password.expose_secret()).as_bytes()))
}
