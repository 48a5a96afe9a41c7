//! The options of the `rabbitmq` sink.

use super::{Address, Endpoint};
use crate::config::Options;

#[derive(Clone, Debug)]
pub struct RabbitMqSettings {
    pub endpoint: Endpoint,
    pub exchange: String,
}

impl RabbitMqSettings {
    /// `None` for another sink, or after a fault.
    pub(super) fn read(options: &mut Options, address: Option<&Address>) -> Option<Self> {
        const EXCHANGE: &str = "sink.rabbitmq.exchange";
        let exchange = options.text(EXCHANGE, "amq.topic", "The exchange of the `rabbitmq` sink. It must exist.");
        let address = address?;
        if !cfg!(feature = "rabbitmq") {
            options.fault("sink.type", "this build lacks the `rabbitmq` sink; build it with `--features rabbitmq`");
        }
        if exchange.len() > usize::from(u8::MAX) {
            options.fault(EXCHANGE, "is longer than the 255 bytes that an exchange's name can have");
        }
        Some(Self { endpoint: Endpoint::read(options, address, "amqp")?, exchange })
    }
}
