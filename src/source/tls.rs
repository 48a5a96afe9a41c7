//! What the TLS sessions with both databases have in common.

use openssl::error::ErrorStack;
use openssl::ssl::{Ssl, SslContext, SslContextBuilder, SslMethod, SslMode, SslVersion};

/// It trusts no authority and verifies nothing yet. `SslConnector` would parse all the system's authorities for each
/// connection, which takes longer than the rest of a start.
pub fn context() -> Result<SslContextBuilder, ErrorStack> {
    let mut context = SslContext::builder(SslMethod::tls_client())?;
    context.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    context.set_mode(SslMode::ACCEPT_MOVING_WRITE_BUFFER | SslMode::ENABLE_PARTIAL_WRITE);
    Ok(context)
}

/// With `checks_name`, a context that verifies also requires the certificate to name `host`.
pub fn session(context: SslContextBuilder, host: &str, checks_name: bool) -> Result<Ssl, ErrorStack> {
    let mut session = Ssl::new(&context.build())?;
    let host = host.trim_matches(['[', ']']);
    let address = host.parse().ok();
    if address.is_none() {
        session.set_hostname(host)?;
    }
    match address {
        Some(address) if checks_name => session.param_mut().set_ip(address)?,
        None if checks_name => session.param_mut().set_host(host)?,
        _ => {}
    }
    Ok(session)
}
