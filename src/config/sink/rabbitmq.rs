//! The options of the `rabbitmq` sink.

use super::{Chosen, Endpoint, SinkDeclaration, Target};
use crate::config::Options;

#[derive(Clone, Debug)]
pub struct RabbitMqSettings {
    pub endpoint: Endpoint,
    pub exchange: String,
}

impl RabbitMqSettings {
    pub(super) fn read(options: &mut Options, chosen: Option<&Chosen<'_>>) -> Option<Target> {
        const EXCHANGE: &str = "sink.rabbitmq.exchange";
        let exchange = options.text(EXCHANGE, "amq.topic", "The exchange of the `rabbitmq` sink. It must exist.");
        let address = chosen?.address;
        if !cfg!(feature = "rabbitmq") {
            options.fault("sink.type", "this build lacks the `rabbitmq` sink; build it with `--features rabbitmq`");
        }
        if exchange.len() > usize::from(u8::MAX) {
            options.fault(EXCHANGE, "is longer than the 255 bytes that an exchange's name can have");
        }
        Some(Target::RabbitMq(Box::new(Self { endpoint: Endpoint::read(options, address, "amqp")?, exchange })))
    }
}

impl SinkDeclaration for RabbitMqSettings {
    fn name(&self) -> &'static str {
        "rabbitmq"
    }

    fn describe(&self) -> String {
        format!("the exchange {} of RabbitMQ at {}", self.exchange, self.endpoint.url)
    }
}
