//! What all Kafka clients share: their configuration, what they last heard of the cluster, and waiting for it.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};
use secrecy::ExposeSecret;

use super::{lock, tls};
use crate::client::Halt;
use crate::config::sink::ClientSettings;
use crate::model::{Error, Result};

/// The longest that a wait blocks before it looks whether to go on.
pub const TICK: Duration = Duration::from_millis(250);
/// The time that a broker gets for one answer, before it is asked again.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const FIRST_WARNING: Duration = Duration::from_secs(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

pub fn configure(settings: &ClientSettings) -> Result<ClientConfig> {
    let mut config = ClientConfig::new();
    config
        .set_log_level(RDKafkaLogLevel::Warning)
        .set("bootstrap.servers", &settings.servers)
        .set("socket.keepalive.enable", "true")
        .set("reconnect.backoff.max.ms", "1000")
        // Any refresh of metadata would bring a deleted state topic back, with the broker's cleanup policy.
        .set("allow.auto.create.topics", "false")
        .set("enable.metrics.push", "false");
    for (name, value) in &settings.properties {
        config.set(*name, value);
    }
    if let Some((user, password)) = &settings.login {
        config.set("sasl.username", user).set("sasl.password", password.expose_secret());
    }
    tls::configure(settings, &mut config)?;
    Ok(config)
}

pub fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(config: &ClientConfig, context: C) -> Result<T> {
    config.create_with_context(context).map_err(|error| {
        let why = match error {
            // Its own text has the value, which may be a password.
            KafkaError::ClientConfig(_, why, ..) => why,
            other => other.to_string(),
        };
        Error::fatal(format!("cannot set up the Kafka client: {why}"), "Correct the Kafka options")
    })
}

pub struct Link {
    pub servers: String,
    halt: Halt,
    news: Mutex<News>,
}

#[derive(Default)]
struct News {
    trouble: Option<String>,
    refusal: Option<Error>,
    warned_at: Option<Instant>,
}

impl Link {
    pub fn new(settings: &ClientSettings, halt: &Halt) -> Self {
        Self { servers: settings.servers.clone(), halt: halt.clone(), news: Mutex::default() }
    }

    pub fn wait(&self, purpose: &'static str) -> Wait<'_> {
        Wait { link: self, purpose, last_tick: Instant::now(), waited: Duration::ZERO }
    }

    /// Fails if a broker has turned down the login, or its certificate was turned down.
    /// That ends a start. Later on it may be one broker in a rolling change, so it is only logged and retried.
    pub fn check_refusal(&self) -> Result<()> {
        lock(&self.news).refusal.clone().map_or(Ok(()), Err)
    }

    pub fn note(&self, trouble: impl ToString) {
        lock(&self.news).trouble = Some(trouble.to_string());
    }

    /// Notes a trouble unless the connection's own account of it, which says more, is there.
    pub fn note_if_silent(&self, trouble: impl ToString) {
        lock(&self.news).trouble.get_or_insert_with(|| trouble.to_string());
    }

    /// The last trouble, as the end of a sentence.
    pub fn trouble(&self) -> String {
        lock(&self.news).trouble.as_ref().map(|trouble| format!(" (last: {trouble})")).unwrap_or_default()
    }
}

impl ClientContext for Link {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("Kafka client: {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!("Kafka client: {reason}");
        let remedy = match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::AllBrokersDown | RDKafkaErrorCode::PartitionEOF) => return,
            // A connection that is cut during the login has this code too, with a local cause.
            Some(RDKafkaErrorCode::Authentication) if !reason.contains("Local:") => {
                Some("Check sasl.mechanism, and the user and password in sasl.jaas.config")
            }
            Some(RDKafkaErrorCode::SSL) => Some(
                "Check that ssl.truststore.* has the broker's authority, that its certificate names this host, \
                 and that ssl.keystore.* is set if it asks for a client certificate",
            ),
            _ => None,
        };
        self.note(reason);
        if let Some(remedy) = remedy {
            lock(&self.news).refusal = Some(Error::fatal(format!("cannot connect to Kafka: {reason}"), remedy));
        }
    }
}

impl ConsumerContext for Link {}

/// One wait for the cluster, which is logged if it lasts.
pub struct Wait<'a> {
    link: &'a Link,
    purpose: &'static str,
    last_tick: Instant,
    waited: Duration,
}

impl Wait<'_> {
    /// To be called after each try that failed. Gives the time waited, less any that the process was suspended.
    pub fn tick(&mut self) -> Result<Duration> {
        self.link.halt.check()?;
        let now = Instant::now();
        self.waited += (now - std::mem::replace(&mut self.last_tick, now)).min(REQUEST_TIMEOUT + TICK);
        if self.waited >= FIRST_WARNING {
            let trouble = self.link.trouble();
            let mut news = lock(&self.link.news);
            if news.warned_at.is_none_or(|at| now.saturating_duration_since(at) >= WARNING_INTERVAL) {
                news.warned_at = Some(now);
                let (servers, seconds) = (&self.link.servers, self.waited.as_secs());
                tracing::warn!("waiting for Kafka at {servers} to {}, for {seconds} s now{trouble}", self.purpose);
            }
        }
        Ok(self.waited)
    }

    /// A tick after a try that failed at once.
    pub fn pause(&mut self) -> Result<Duration> {
        std::thread::sleep((self.waited / 2).clamp(Duration::from_millis(10), TICK));
        self.tick()
    }

    pub fn done(self) {
        if self.waited >= FIRST_WARNING {
            let mut news = lock(&self.link.news);
            news.trouble = None;
            if news.warned_at.take().is_some() {
                tracing::info!("Kafka at {} has answered, after {} s", self.link.servers, self.waited.as_secs());
            }
        }
    }
}
