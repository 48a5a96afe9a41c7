//! The options of the `rocketmq` sink, and of the signal channel of that name.

use secrecy::ExposeSecret;

use super::{Chosen, SinkDeclaration, Target};
use crate::config::Options;

const MAX_TOPIC_BYTES: usize = 127;

#[derive(Clone, Debug)]
pub struct RocketMqSettings {
    /// Each is `host:port`.
    pub name_servers: Vec<String>,
    /// Takes all records, in place of their own topics.
    pub topic: Option<String>,
    pub trusts_async_flush: bool,
}

#[derive(Clone, Debug)]
pub struct RocketMqSignals {
    pub name_servers: Vec<String>,
    pub topic: String,
}

impl RocketMqSettings {
    pub(super) fn read(options: &mut Options, chosen: Option<&Chosen<'_>>) -> Option<Target> {
        let topic = read_topic(options, "connect.topicname", "The one topic for all records of the `rocketmq` sink.");
        let trusts_async_flush = options.flag(
            "sink.rocketmq.allow.async.flush",
            false,
            "Accepts a broker that answers before a message is on disk or on a replica, and so may lose it.",
        );
        let Some(Chosen { address, .. }) = chosen else {
            if topic.is_some() {
                options.warn("connect.topicname", "has no effect without sink.type=rocketmq");
            }
            return None;
        };
        if address.password.is_some() {
            options.fault("sink.password", "RocketMQ's access control is not supported; remove it");
        }
        // RocketMQ Connect has the sink's name servers in the worker's config, and most often the same ones here.
        let of_history = options.peek("schema.history.internal.name.srv.addr");
        let given = address.url.as_ref().map(|url| url.expose_secret()).or(of_history).unwrap_or_default().to_owned();
        let name_servers = name_servers(options, "sink.url", &given);
        Some(Target::RocketMq(Self { name_servers, topic, trusts_async_flush }))
    }

    /// RocketMQ has no dots in its topics. `None` if the name is too long.
    pub fn topic_for(&self, topic: &str) -> Option<String> {
        let name = self.topic.clone().unwrap_or_else(|| topic.replace(|it| !fits_topic(it), "_"));
        (name.len() <= MAX_TOPIC_BYTES).then_some(name)
    }
}

impl SinkDeclaration for RocketMqSettings {
    fn name(&self) -> &'static str {
        "rocketmq"
    }

    fn describe(&self) -> String {
        format!("RocketMQ at {}", self.name_servers.join(";"))
    }
}

impl RocketMqSignals {
    pub(super) fn read(options: &mut Options, sink: Option<&RocketMqSettings>) -> Option<Self> {
        const SERVERS: &str = "signal.name.srv.addr";
        options.section("Signals and notifications");
        let topic = read_topic(options, "signal.rocketmq.topic", "Enables signals from this RocketMQ topic.");
        let servers = options.optional(SERVERS, "That topic's name servers. If unset, the sink's.");
        let topic = topic?;
        let name_servers = match (servers, sink) {
            (None, Some(sink)) => sink.name_servers.clone(),
            (given, _) => name_servers(options, SERVERS, &given.unwrap_or_default()),
        };
        Some(Self { name_servers, topic })
    }
}

fn fits_topic(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-%|".contains(character)
}

fn read_topic(options: &mut Options, option: &str, doc: &'static str) -> Option<String> {
    let name = options.optional(option, doc)?;
    if name.len() > MAX_TOPIC_BYTES || !name.chars().all(fits_topic) {
        options
            .fault(option, format!("RocketMQ does not allow `{name}`; use at most 127 letters, digits, `-` and `_`"));
    }
    Some(name)
}

fn name_servers(options: &mut Options, option: &str, given: &str) -> Vec<String> {
    let list = given.trim().trim_start_matches("rocketmq://").trim_end_matches('/').split([';', ',']);
    let servers: Vec<_> = list.map(str::trim).filter(|it| !it.is_empty()).map(String::from).collect();
    let has_port = |server: &str| server.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if servers.is_empty() || servers.iter().any(|server| server.contains(['@', '/']) || !has_port(server)) {
        options.fault(option, "must name RocketMQ's name servers; write it as host:9876, with `;` between several");
    }
    servers
}
