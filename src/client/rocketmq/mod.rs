//! RocketMQ's remoting protocol, for the sink and the signal channel.

mod client;
mod durability;
pub mod route;
mod signals;
pub mod wire;

pub use client::Client;
pub use signals::SignalQueues;

pub fn message_id() -> String {
    hex::encode_upper(uuid::Uuid::new_v4().as_bytes())
}
