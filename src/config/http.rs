//! The address of the health and metrics routes, and the thresholds of the health check.

use std::time::Duration;

use super::Options;

#[derive(Clone, Debug)]
pub struct HttpSettings {
    /// `host:port`.
    pub listen: Option<String>,
    pub sample_interval: Duration,
    pub limits: HealthLimits,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct HealthLimits {
    pub lag: Duration,
    pub stall: Duration,
}

impl HttpSettings {
    pub fn read(options: &mut Options) -> Self {
        const LISTEN: &str = "http.listen";
        options.section("Monitoring");
        let given = options.optional(
            LISTEN,
            "Serves health, metrics and the status page at `host:port`; a port alone means 127.0.0.1.",
        );
        let listen = given.and_then(|given| {
            address(&given).or_else(|| {
                options.fault(LISTEN, format!("`{given}` is not an address; write 8080, 0.0.0.0:8080 or [::1]:8080"));
                None
            })
        });
        let interval = options.number(
            "http.sample.interval.ms",
            5000,
            50..=3_600_000,
            "How often lag is sampled, while `http.listen` is set.",
        );
        let limits = HealthLimits {
            lag: options.millis("http.health.lag.ms", 30_000, "Health is yellow while the lag is longer than this."),
            stall: options.millis(
                "http.health.stall.ms",
                120_000,
                "Health is red after this long without a checkpoint while the log moves, or without an answer from the server.",
            ),
        };
        Self { listen, sample_interval: Duration::from_millis(interval), limits }
    }
}

/// Takes a host with or without its port.
pub fn is_loopback(address: &str) -> bool {
    let host = address.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(address, |it| it.0);
    let number = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || number.is_ok_and(|number| number.is_loopback())
}

pub(super) fn address(given: &str) -> Option<String> {
    let given = given.strip_prefix("http://").unwrap_or(given).trim_end_matches('/');
    let (host, port) = given.rsplit_once(':').unwrap_or(("", given));
    let port: u16 = port.parse().ok()?;
    let is_name = host.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character));
    let address = format!("{}:{port}", if host.is_empty() { "127.0.0.1" } else { host });
    (is_name || address.parse::<std::net::SocketAddr>().is_ok()).then_some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_without_a_host_stays_on_loopback() {
        for given in ["8080", ":8080", "127.0.0.1:8080", "http://127.0.0.1:8080/"] {
            assert_eq!(address(given).as_deref(), Some("127.0.0.1:8080"), "{given}");
        }
        assert_eq!(address("[::1]:80").as_deref(), Some("[::1]:80"));
        for given in ["localhost", "true", "::1", "https://a:443", "a:65536", "a b:80"] {
            assert_eq!(address(given), None, "{given}");
        }
    }
}
