//! Connections to name servers and brokers. Each has one request under way, and is closed if that is not answered.

use std::io;
use std::time::Duration;

use foldhash::HashMap;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::Instant;

use super::durability::BrokerConfig;
use super::route::{PIN_NAMESPACE, Queue, QueueCounts, Route, how_to_unpin};
use super::wire::{self, Response};
use crate::client::http::quote;
use crate::model::{Error, ErrorCode, Result};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Servers close a connection that has been idle for two minutes.
const MAX_IDLE: Duration = Duration::from_secs(60);
const MAX_FRAME_BYTES: u32 = 16 << 20;

const CREATE_TOPIC: i32 = 17;
const GET_BROKER_CONFIG: i32 = 26;
const PUT_KV: i32 = 100;
const GET_KV: i32 = 101;
const GET_ROUTE: i32 = 105;
const SEND_BATCH: i32 = 320;

pub const SUCCESS: i32 = 0;
const MESSAGE_ILLEGAL: i32 = 13;
const NO_PERMISSION: i32 = 16;
const TOPIC_NOT_EXIST: i32 = 17;
const QUERY_NOT_FOUND: i32 = 22;

/// Brokers with `autoCreateTopicEnable` have this topic.
const TEMPLATE_TOPIC: &str = "TBW102";
/// Every broker has this one.
const SELF_TEST_TOPIC: &str = "SELF_TEST_TOPIC";
/// As RocketMQ's own producer asks for.
const NEW_QUEUES: u16 = 4;
pub const GROUP: &str = "rowtide";

pub struct Client {
    name_servers: Vec<String>,
    idle: HashMap<String, (TcpStream, Instant)>,
}

impl Client {
    pub fn new(name_servers: &[String]) -> Self {
        Self { name_servers: name_servers.into(), idle: HashMap::default() }
    }

    /// The queues on the brokers that are up; none if no such broker has the topic.
    pub async fn queues(&mut self, topic: &str) -> Result<Vec<Queue>> {
        let route = self.route(topic).await?;
        Ok(route.queues(&route.present()))
    }

    async fn route(&mut self, topic: &str) -> Result<Route> {
        let fields = json!({"topic": topic, "acceptStandardJsonOnly": "true"});
        let mut outcome = Ok(Route::default());
        for server in self.name_servers.clone() {
            outcome = match self.request(&server, GET_ROUTE, &fields, &[]).await {
                Ok(response) if response.code == SUCCESS => {
                    return serde_json::from_slice(&response.body)
                        .map_err(|_| Error::undecodable("a route of RocketMQ, which must be 4.9.4 or later"));
                }
                Ok(response) if response.code == TOPIC_NOT_EXIST => return Ok(Route::default()),
                Ok(response) => Err(response_error(&response)),
                Err(error) => Err(error),
            };
        }
        outcome
    }

    /// A topic's queues, or else those of the brokers that would create it. Fails where no record could be stored.
    pub async fn usable_queues(&mut self, topic: Option<&str>) -> Result<Vec<Queue>> {
        if self.queues(SELF_TEST_TOPIC).await?.is_empty() {
            let cause = format!("no broker has registered with RocketMQ at {}", self.name_servers.join(";"));
            return Err(Error::transient(cause, "Start one, with that address as its namesrvAddr"));
        }
        for name in topic.into_iter().chain([TEMPLATE_TOPIC]) {
            let queues = self.queues(name).await?;
            if !queues.is_empty() {
                return Ok(queues);
            }
        }
        topic.map_or(Ok(Vec::new()), |topic| Err(no_broker_has(topic)))
    }

    /// The queues that keys are spread over, whether their brokers are up or not. A new topic is created on every
    /// broker that allows it.
    pub async fn ensure_topic(&mut self, topic: &str) -> Result<Vec<Queue>> {
        // Asked first, since a broker that registers in between would seem to lack a topic that it has.
        let hosts = self.route(TEMPLATE_TOPIC).await?;
        let mut route = self.route(topic).await?;
        if let Some(ordered) = route.ordered()? {
            return Some(route.queues(&ordered))
                .filter(|queues| !queues.is_empty())
                .ok_or_else(|| no_broker_has(topic));
        }
        let mut first = route.present();
        if first.0.is_empty() {
            first.0.extend(hosts.present().0.into_keys().map(|broker| (broker, NEW_QUEUES)));
        }
        let counts = self.pin(topic, first).await?;
        let present = route.present();
        let mut created = Vec::new();
        for (broker, &count) in &counts.0 {
            match (present.0.get(broker), hosts.master(broker)) {
                (Some(&left), _) if left < count => {
                    return Err(Error::fatal(
                        format!("the topic {topic} had {count} queues on the RocketMQ broker {broker}, and has {left}"),
                        format!("Give it those queues again, or {}", how_to_unpin(topic)),
                    ));
                }
                (None, Some(address)) => {
                    let count = count.to_string();
                    let fields = json!({"topic": topic, "defaultTopic": TEMPLATE_TOPIC, "readQueueNums": count, "perm": "6",
                                        "writeQueueNums": count, "topicFilterType": "SINGLE_TAG", "order": "false"});
                    self.request_success(address, CREATE_TOPIC, &fields, &[]).await?;
                    created.push(broker);
                }
                _ => {}
            }
        }
        let deadline = Instant::now() + TIMEOUT;
        while created.iter().any(|broker| route.master(broker).is_none()) && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(50)).await;
            route = self.route(topic).await?;
        }
        Ok(route.queues(&counts))
    }

    /// The topic's pinned queues, or else `first`. Name servers share nothing, so each that lacks the list is given it.
    async fn pin(&mut self, topic: &str, mut first: QueueCounts) -> Result<QueueCounts> {
        let mut fields = json!({"namespace": PIN_NAMESPACE, "key": topic});
        let mut pinned = None;
        let mut lacking = Vec::new();
        let mut failure = None;
        for server in self.name_servers.clone() {
            match self.request(&server, GET_KV, &fields, &[]).await {
                Ok(response) if response.code == SUCCESS => pinned = pinned.or(response.fields.get("value").cloned()),
                Ok(response) if response.code == QUERY_NOT_FOUND => lacking.push(server),
                Ok(response) => failure = Some(response_error(&response)),
                Err(error) => failure = Some(error),
            }
        }
        if let Some(error) = failure.filter(|_| pinned.is_none() && lacking.is_empty()) {
            return Err(error);
        }
        first.0.retain(|_, count| *count > 0);
        let counts = pinned.as_deref().map_or(Ok(first), QueueCounts::parse)?;
        if counts.0.values().all(|&count| count == 0) {
            return Err(no_broker_has(topic));
        }
        fields["value"] = counts.to_list().into();
        for server in lacking {
            self.request_success(&server, PUT_KV, &fields, &[]).await?;
        }
        Ok(counts)
    }

    pub async fn broker_config(&mut self, address: &str) -> Result<BrokerConfig> {
        let response = self.request_success(address, GET_BROKER_CONFIG, &json!({}), &[]).await?;
        Ok(BrokerConfig(String::from_utf8_lossy(&response.body).into()))
    }

    /// The broker stores the batch whole and in order, or not at all.
    pub async fn send(&mut self, topic: &str, queue: &Queue, batch: &[u8]) -> Result<()> {
        // The group, the topic, its template and queues, the queue, flags, the time, flags, properties, and "a batch".
        let fields = json!({"a": GROUP, "b": topic, "c": TEMPLATE_TOPIC, "d": NEW_QUEUES.to_string(),
                            "e": queue.id.to_string(), "f": "0", "g": jiff::Timestamp::now().as_millisecond().to_string(),
                            "h": "0", "i": "WAIT\u{1}true\u{2}", "m": "true"});
        let sent = self.request_success(queue.address()?, SEND_BATCH, &fields, batch).await;
        sent.map(drop).map_err(|error| error.during(format_args!("sending to {topic}")))
    }

    async fn request_success(&mut self, address: &str, code: i32, fields: &Value, body: &[u8]) -> Result<Response> {
        let response = self.request(address, code, fields, body).await?;
        if response.code == SUCCESS { Ok(response) } else { Err(response_error(&response)) }
    }

    pub async fn request(&mut self, address: &str, code: i32, fields: &Value, body: &[u8]) -> Result<Response> {
        let idle = self.idle.remove(address).filter(|(_, since)| since.elapsed() < MAX_IDLE);
        let exchange = async {
            let mut stream = match idle {
                Some((stream, _)) => stream,
                None => TcpStream::connect(address).await?,
            };
            stream.set_nodelay(true)?;
            stream.write_all(&wire::request(code, fields, body)).await?;
            loop {
                let length = stream.read_u32().await?;
                if length > MAX_FRAME_BYTES {
                    return Err(io::Error::other("what answers there does not speak its protocol"));
                }
                let mut frame = vec![0; length as usize];
                stream.read_exact(&mut frame).await?;
                if let Some(response) = wire::response(&frame).transpose() {
                    return Ok((stream, response));
                }
            }
        };
        let outcome = tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(|late| Err(late.into()));
        let (stream, response) = outcome.map_err(|error| {
            Error::transient(
                format!("RocketMQ at {address} is unavailable: {error}"),
                "Start it, or correct its address",
            )
            .with_code(ErrorCode::Connection)
            .caused_by(error)
        })?;
        self.idle.insert(address.into(), (stream, Instant::now()));
        response
    }
}

fn no_broker_has(topic: &str) -> Error {
    let cause = format!("no RocketMQ broker that is up has the topic {topic}");
    Error::transient(cause, "Start its broker, or create it with `mqadmin updateTopic`")
}

/// That a message is stored, but not yet flushed or replicated, is a transient refusal too.
pub fn response_error(response: &Response) -> Error {
    let remark = response.remark.as_deref().map(quote).unwrap_or_default();
    let cause = format!("RocketMQ answered with the code {}{remark}", response.code);
    let error = match response.code {
        MESSAGE_ILLEGAL => {
            Error::fatal(cause, "Nothing was skipped. Raise the broker's limit, or leave the column out")
        }
        // A broker is made read-only before it is taken down.
        NO_PERMISSION => Error::transient(cause, "Allow it in the topic's and the broker's permissions"),
        _ => Error::transient(cause, "See the broker's log"),
    };
    error.with_code(ErrorCode::RocketMq(response.code as i16))
}
