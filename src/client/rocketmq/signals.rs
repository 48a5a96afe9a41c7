//! The topic of the `rocketmq` signal channel. Its offsets are kept in the checkpoint, and not by the broker.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc;

use super::client::{Client, GROUP, SUCCESS, response_error};
use super::{message_id, wire};
use crate::client::SignalRecord;
use crate::config::sink::RocketMqSignals;
use crate::model::{Error, Result};

const PULL: i32 = 11;
/// Nothing new, nothing that matches, and an offset that the queue no longer has. Each says where to go on.
const EMPTY_PULLS: [i32; 3] = [19, 20, 21];
const POLL: Duration = Duration::from_millis(500);

type Sender = mpsc::Sender<Result<SignalRecord>>;

pub struct SignalQueues {
    records: mpsc::Receiver<Result<SignalRecord>>,
}

impl SignalQueues {
    /// Reads each queue after its last handled offset, or from its beginning. It waits for neither broker nor topic.
    pub fn open(settings: &RocketMqSignals, handled: &BTreeMap<i32, i64>) -> Self {
        let (sender, records) = mpsc::channel(1);
        let mut client = Client::new(&settings.name_servers);
        let topic = settings.topic.clone();
        let mut next = handled.iter().map(|(&queue, offset)| (queue, offset + 1)).collect();
        tokio::spawn(async move {
            let mut has_warned = false;
            while !sender.is_closed() {
                match forward(&mut client, &topic, &mut next, &sender).await {
                    Ok(()) => has_warned = false,
                    Err(error) if !error.is_transient() => _ = sender.send(Err(error.during("reading signals"))).await,
                    Err(error) if !std::mem::replace(&mut has_warned, true) => tracing::warn!("no signals: {error}"),
                    Err(_) => {}
                }
                tokio::time::sleep(POLL).await;
            }
        });
        Self { records }
    }

    /// May be cancelled without losing a record.
    pub async fn next(&mut self) -> Result<SignalRecord> {
        let ended = || Err(Error::fatal("the signal topic's task has ended", "Report the messages above"));
        self.records.recv().await.unwrap_or_else(ended)
    }

    /// All go to one queue, and so stay in order.
    pub async fn publish(settings: &RocketMqSignals, key: &[u8], value: &[u8]) -> Result<()> {
        let message = wire::message(&[(b"UNIQ_KEY", message_id().as_bytes()), (b"KEYS", key)], value)
            .ok_or_else(|| Error::fatal("the topic prefix is too long for a key in RocketMQ", "Shorten it"))?;
        let mut client = Client::new(&settings.name_servers);
        let queues = client.ensure_topic(&settings.topic).await?;
        client.send(&settings.topic, &queues[0], &message).await
    }
}

async fn forward(client: &mut Client, topic: &str, next: &mut BTreeMap<i32, i64>, sender: &Sender) -> Result<()> {
    for queue in client.queues(topic).await? {
        // Negative, and so apart from Kafka's partitions in the checkpoint.
        let number = crc32fast::hash(format!("{topic}/{}/{}", queue.broker, queue.id).as_bytes()) as i32 | i32::MIN;
        let offset = next.entry(number).or_default();
        // The flag says that the subscription comes with the request.
        let fields = json!({"consumerGroup": GROUP, "topic": topic, "queueId": queue.id.to_string(), "sysFlag": "4",
                            "queueOffset": offset.to_string(), "maxMsgNums": "32", "commitOffset": "0",
                            "suspendTimeoutMillis": "0", "subscription": "*", "subVersion": "0", "expressionType": "TAG"});
        let response = client.request(queue.address()?, PULL, &fields, &[]).await?;
        if response.code != SUCCESS && !EMPTY_PULLS.contains(&response.code) {
            return Err(response_error(&response));
        }
        let mut rest = &response.body[..];
        while !rest.is_empty() {
            let message = wire::take_message(&mut rest).ok_or_else(|| Error::undecodable("a message of RocketMQ"))?;
            _ = sender.send(Ok((number, message.offset, message.keys, Some(message.body)))).await;
        }
        let following = response.fields.get("nextBeginOffset").and_then(|offset| offset.parse().ok());
        *offset = following.ok_or_else(|| Error::undecodable("RocketMQ's answer to a pull"))?;
    }
    Ok(())
}
