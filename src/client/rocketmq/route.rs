//! A topic's queues.
//!
//! A key's queue follows from their number, and a name server forgets those of a broker that is down. So the queues
//! that a topic had at its first use are pinned in the name servers' own store, and only that list counts.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::{Error, Result};

/// The namespace of the pinned lists.
pub const PIN_NAMESPACE: &str = "ROWTIDE_QUEUES";

#[derive(Clone, Debug)]
pub struct Queue {
    pub broker: String,
    pub id: u32,
    /// The master's, if there is one.
    address: Option<String>,
}

impl Queue {
    pub fn address(&self) -> Result<&str> {
        self.address.as_deref().ok_or_else(|| {
            Error::transient(
                format!("the RocketMQ broker {} has no master, or lacks the topic", self.broker),
                format!("Start it. If it is gone for good, {}", how_to_unpin("TOPIC")),
            )
        })
    }
}

pub fn how_to_unpin(topic: &str) -> String {
    format!(
        "let consumers catch up and run `mqadmin deleteKvConfig -s {PIN_NAMESPACE} -k {topic}`, which gives keys other queues"
    )
}

/// How many queues each broker has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueCounts(pub BTreeMap<String, u16>);

impl QueueCounts {
    /// From `broker-a:4;broker-b:4`.
    pub fn parse(list: &str) -> Result<Self> {
        let parts = list.split_terminator(';').map(|part| part.rsplit_once(':'));
        let counts = parts.map(|part| Some((part?.0.to_owned(), part?.1.parse().ok()?))).collect::<Option<_>>();
        counts.map(Self).ok_or_else(|| Error::undecodable("a list of queues in RocketMQ's name server"))
    }

    pub fn to_list(&self) -> String {
        self.0.iter().map(|(broker, count)| format!("{broker}:{count}")).collect::<Vec<_>>().join(";")
    }
}

/// What a name server knows of a topic.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    broker_datas: Vec<Broker>,
    queue_datas: Vec<QueueData>,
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
struct QueueData {
    broker_name: String,
    write_queue_nums: u16,
}

impl Route {
    /// The queue counts of the brokers that are up.
    pub fn present(&self) -> QueueCounts {
        QueueCounts(self.queue_datas.iter().map(|it| (it.broker_name.clone(), it.write_queue_nums)).collect())
    }

    /// The list of an ordered topic, which has the brokers that are down too.
    pub fn ordered(&self) -> Result<Option<QueueCounts>> {
        self.order_topic_conf.as_deref().filter(|list| !list.is_empty()).map(QueueCounts::parse).transpose()
    }

    pub fn master(&self, broker: &str) -> Option<&str> {
        self.broker_datas.iter().find(|it| it.broker_name == broker)?.broker_addrs.get("0").map(String::as_str)
    }

    /// In a stable order.
    pub fn queues(&self, counts: &QueueCounts) -> Vec<Queue> {
        let mut queues = Vec::new();
        for (broker, &count) in &counts.0 {
            let address = self.master(broker).map(String::from);
            queues.extend((0..count.into()).map(|id| Queue { broker: broker.clone(), id, address: address.clone() }));
        }
        queues
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_ordered_topic_keeps_the_queues_of_a_broker_that_is_down() {
        let route = json!({"brokerDatas": [{"brokerName": "b", "brokerAddrs": {"0": "b:1", "1": "replica:1"}}],
                           "queueDatas": [{"brokerName": "b", "writeQueueNums": 2}], "orderTopicConf": "b:2;a:1"});
        let route = Route::deserialize(route).unwrap();
        let queues = route.queues(&route.ordered().unwrap().unwrap());
        let places: Vec<_> = queues.iter().map(|queue| (queue.address().ok(), queue.id)).collect();
        assert_eq!(places, [(None, 0), (Some("b:1"), 0), (Some("b:1"), 1)]);
    }
}
