//! Connections to name servers and brokers. Each has one request under way, and is closed if that is not answered.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::Instant;

use super::wire::{self, Answer};
use crate::model::{Error, Result};
use crate::sink::https::quote;

const TIMEOUT: Duration = Duration::from_secs(30);
/// Servers close a connection that has been idle for two minutes.
const MAX_IDLE: Duration = Duration::from_secs(60);
const MAX_FRAME_BYTES: u32 = 16 << 20;

const CREATE_TOPIC: i32 = 17;
const GET_BROKER_CONFIG: i32 = 26;
const GET_ROUTE: i32 = 105;
const SEND_BATCH: i32 = 320;

pub const SUCCESS: i32 = 0;
const MESSAGE_ILLEGAL: i32 = 13;
const NO_PERMISSION: i32 = 16;
const TOPIC_NOT_EXIST: i32 = 17;

/// Brokers with `autoCreateTopicEnable` have this topic.
const TEMPLATE: &str = "TBW102";
/// Every broker has this one.
const UNIVERSAL: &str = "SELF_TEST_TOPIC";
/// As RocketMQ's own producer asks for.
const NEW_QUEUES: &str = "4";
pub const GROUP: &str = "rowtide";

pub struct Client {
    name_servers: Vec<String>,
    idle: HashMap<String, (TcpStream, Instant)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queue {
    pub broker: String,
    pub id: u32,
    /// The master's, if there is one.
    address: Option<String>,
}

impl Queue {
    pub fn address(&self) -> Result<&str> {
        let absent = || Error::transient(format!("the RocketMQ broker {} has no master", self.broker), "Start it");
        self.address.as_deref().ok_or_else(absent)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Route {
    broker_datas: Vec<Broker>,
    queue_datas: Vec<Share>,
    /// As `broker-a:4;broker-b:4`. It also has the brokers that are down.
    order_topic_conf: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Broker {
    broker_name: String,
    broker_addrs: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Share {
    broker_name: String,
    write_queue_nums: u16,
}

impl Route {
    fn queues(&self) -> Option<Vec<Queue>> {
        let shares: Vec<(&str, u16)> = match self.order_topic_conf.as_deref().filter(|it| !it.is_empty()) {
            Some(list) => {
                let parts = list.split_terminator(';').map(|part| part.split_once(':'));
                parts.map(|part| Some((part?.0, part?.1.parse().ok()?))).collect::<Option<_>>()?
            }
            None => self.queue_datas.iter().map(|it| (&*it.broker_name, it.write_queue_nums)).collect(),
        };
        let mut queues = Vec::new();
        for (name, count) in shares {
            let broker = self.broker_datas.iter().find(|broker| broker.broker_name == name);
            let address = broker.and_then(|broker| broker.broker_addrs.get("0"));
            queues.extend((0..count.into()).map(|id| Queue { broker: name.into(), id, address: address.cloned() }));
        }
        queues.sort();
        Some(queues)
    }
}

impl Client {
    pub fn new(name_servers: &[String]) -> Self {
        Self { name_servers: name_servers.into(), idle: HashMap::default() }
    }

    /// In an order that stays; none if no broker that is up has the topic.
    pub async fn queues(&mut self, topic: &str) -> Result<Vec<Queue>> {
        let fields = json!({"topic": topic, "acceptStandardJsonOnly": "true"});
        let mut outcome = Ok(Vec::new());
        for server in self.name_servers.clone() {
            outcome = match self.ask(&server, GET_ROUTE, &fields, &[]).await {
                Ok(answer) if answer.code == SUCCESS => {
                    let queues = serde_json::from_slice(&answer.body).ok().as_ref().and_then(Route::queues);
                    return queues
                        .ok_or_else(|| Error::undecodable("a route of RocketMQ, which must be 4.9.4 or later"));
                }
                Ok(answer) if answer.code == TOPIC_NOT_EXIST => return Ok(Vec::new()),
                Ok(answer) => Err(refusal(&answer)),
                Err(fault) => Err(fault),
            };
        }
        outcome
    }

    /// A topic's queues, or else those of the brokers that would create it. Fails where no record could be stored.
    pub async fn hosts(&mut self, topic: Option<&str>) -> Result<Vec<Queue>> {
        if self.queues(UNIVERSAL).await?.is_empty() {
            let cause = format!("no broker has registered with RocketMQ at {}", self.name_servers.join(";"));
            return Err(Error::transient(cause, "Start one, with that address as its namesrvAddr"));
        }
        for name in topic.into_iter().chain([TEMPLATE]) {
            let queues = self.queues(name).await?;
            if !queues.is_empty() {
                return Ok(queues);
            }
        }
        topic.map_or(Ok(Vec::new()), |topic| Err(homeless(topic)))
    }

    /// Creates a missing topic on every broker that allows it, so that its queues do not change as they come into use.
    pub async fn provide(&mut self, topic: &str) -> Result<Vec<Queue>> {
        // Asked first, since a broker that registers in between would seem to lack a topic that it has.
        let hosts: Vec<_> = self.queues(TEMPLATE).await?.into_iter().filter(|queue| queue.id == 0).collect();
        let mut queues = self.queues(topic).await?;
        if queues.is_empty() {
            let fields = json!({"topic": topic, "defaultTopic": TEMPLATE, "readQueueNums": NEW_QUEUES, "perm": "6",
                                "writeQueueNums": NEW_QUEUES, "topicFilterType": "SINGLE_TAG", "order": "false"});
            for host in &hosts {
                self.demand(host.address()?, CREATE_TOPIC, &fields, &[]).await?;
            }
            let deadline = Instant::now() + TIMEOUT;
            while !hosts.iter().all(|host| queues.contains(host)) && Instant::now() < deadline {
                tokio::time::sleep(Duration::from_millis(50)).await;
                queues = self.queues(topic).await?;
            }
        }
        if queues.is_empty() { Err(homeless(topic)) } else { Ok(queues) }
    }

    /// Lines of `name=value`.
    pub async fn broker_config(&mut self, address: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.demand(address, GET_BROKER_CONFIG, &json!({}), &[]).await?.body).into())
    }

    /// The broker stores the batch whole and in order, or not at all.
    pub async fn send(&mut self, topic: &str, queue: &Queue, batch: &[u8]) -> Result<()> {
        // The group, the topic, its template and queues, the queue, flags, the time, flags, properties, and "a batch".
        let fields = json!({"a": GROUP, "b": topic, "c": TEMPLATE, "d": NEW_QUEUES, "e": queue.id.to_string(), "f": "0",
                            "g": jiff::Timestamp::now().as_millisecond().to_string(), "h": "0",
                            "i": "WAIT\u{1}true\u{2}", "m": "true"});
        let sent = self.demand(queue.address()?, SEND_BATCH, &fields, batch).await;
        sent.map(drop).map_err(|fault| fault.during(format_args!("sending to {topic}")))
    }

    async fn demand(&mut self, address: &str, code: i32, fields: &Value, body: &[u8]) -> Result<Answer> {
        let answer = self.ask(address, code, fields, body).await?;
        if answer.code == SUCCESS { Ok(answer) } else { Err(refusal(&answer)) }
    }

    pub async fn ask(&mut self, address: &str, code: i32, fields: &Value, body: &[u8]) -> Result<Answer> {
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
                if let Some(answer) = wire::answer(&frame).transpose() {
                    return Ok((stream, answer));
                }
            }
        };
        let outcome = tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(|late| Err(late.into()));
        let (stream, answer) = outcome.map_err(|error| {
            Error::transient(
                format!("RocketMQ at {address} is unavailable: {error}"),
                "Start it, or correct its address",
            )
        })?;
        self.idle.insert(address.into(), (stream, Instant::now()));
        answer
    }
}

fn homeless(topic: &str) -> Error {
    let cause = format!("no RocketMQ broker that is up has the topic {topic}");
    Error::transient(cause, "Start its broker, or create it with `mqadmin updateTopic`")
}

/// That a message is stored, but not yet flushed or replicated, is a transient refusal too.
pub fn refusal(answer: &Answer) -> Error {
    let remark = answer.remark.as_deref().map(quote).unwrap_or_default();
    let cause = format!("RocketMQ answered with the code {}{remark}", answer.code);
    match answer.code {
        MESSAGE_ILLEGAL => {
            Error::fatal(cause, "Nothing was skipped. Raise the broker's limit, or leave the column out")
        }
        NO_PERMISSION => Error::fatal(cause, "Allow it in the topic's and the broker's permissions"),
        _ => Error::transient(cause, "See the broker's log"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordered_topic_keeps_the_queues_of_a_broker_that_is_down() {
        let route = json!({"brokerDatas": [{"brokerName": "b", "brokerAddrs": {"0": "b:1", "1": "replica:1"}}],
                           "queueDatas": [{"brokerName": "b", "writeQueueNums": 2}], "orderTopicConf": "b:2;a:1"});
        let queues = Route::deserialize(route).unwrap().queues().unwrap();
        let places: Vec<_> = queues.iter().map(|queue| (queue.address().ok(), queue.id)).collect();
        assert_eq!(places, [(None, 0), (Some("b:1"), 0), (Some("b:1"), 1)]);
    }
}
