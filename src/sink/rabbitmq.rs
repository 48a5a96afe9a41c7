//! Publishes records to an exchange of RabbitMQ, on one channel, which keeps them in order.
//!
//! The broker also confirms a message that no queue took. So each is mandatory, and one that comes back stops the run.
//! A full queue rejects some of a batch. That goes on from the first rejected record, since a queue that is shorter than
//! the batch would never take all of it at once.

use std::time::Duration;

use lapin::options::{BasicPublishOptions, ConfirmSelectOptions, ExchangeDeclareOptions};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, ErrorKind, ExchangeKind};
use secrecy::ExposeSecret;

use super::shared::retry::{Progress, Retrying, Sent, SynchronousSink};
use super::{OpenSink, SinkContext, SinkFactory, SinkInspector};
use crate::client::Halt;
use crate::client::http;
use crate::client::tls::CertificateStore;
use crate::config::sink::{Endpoint, RabbitMqSettings};
use crate::model::{Error, ErrorCode, Record, Records, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const PERSISTENT: u8 = 2;
/// AMQP has no place of its own for a record's key.
const KEY_HEADER: &str = "rowtide.key";
/// A message's headers must fit in one frame, which by default has 128 KiB.
const MAX_HEADER_BYTES: usize = 120 << 10;

impl SinkFactory for RabbitMqSettings {
    fn open(&self, context: &SinkContext<'_>) -> Result<OpenSink> {
        Ok(OpenSink::messages(Retrying::new(RabbitMq::open(self, context.halt)?, context)))
    }

    fn inspect(&self, halt: &Halt) -> Result<Box<dyn SinkInspector>> {
        Ok(Box::new(RabbitMqInspector { settings: self.clone(), halt: halt.clone() }))
    }
}

/// Once the exchange is there, only a message shows what the broker refuses.
struct RabbitMqInspector {
    settings: RabbitMqSettings,
    halt: Halt,
}

impl SinkInspector for RabbitMqInspector {
    fn log_in(&mut self, _connector: &str) -> Result<()> {
        RabbitMq::open(&self.settings, &self.halt)?.close()
    }
}

struct RabbitMq {
    settings: RabbitMqSettings,
    channel: Channel,
    connection: Connection,
    /// How many records may await their confirms. It shrinks at a rejection, so that few overtake a rejected one.
    window: usize,
    /// The last send failed, so the next takes a new connection.
    is_broken: bool,
    halt: Halt,
}

impl RabbitMq {
    /// Sees that the exchange is there.
    fn open(settings: &RabbitMqSettings, halt: &Halt) -> Result<Self> {
        let uri = uri(&settings.endpoint)?;
        let tls = tls(&settings.endpoint)?;
        let opening = async {
            let properties = ConnectionProperties::default().with_connection_name("rowtide".into());
            let runtime = lapin::runtime::default_runtime()?;
            let connection = Connection::connect_uri_with_config(uri, properties, tls, runtime).await?;
            let channel = connection.create_channel().await?;
            channel.confirm_select(ConfirmSelectOptions::default()).await?;
            let passive = ExchangeDeclareOptions { passive: true, ..Default::default() };
            let name = settings.exchange.as_str().into();
            channel.exchange_declare(name, ExchangeKind::Topic, passive, FieldTable::default()).await?;
            Ok((connection, channel))
        };
        let (connection, channel) = halt
            .wait(async { tokio::time::timeout(CONNECT_TIMEOUT, opening).await })?
            .map_err(|_| unavailable(settings, "it does not answer"))?
            .map_err(|error| explain(settings, &error))?;
        Ok(Self {
            settings: settings.clone(),
            channel,
            connection,
            window: usize::MAX,
            is_broken: false,
            halt: halt.clone(),
        })
    }

    async fn deliver(&mut self, records: &[Record<'_>], progress: &mut Progress) -> Result<Sent> {
        while let Some(piece) = records[progress.next..].chunks(self.window).next() {
            let rejected = self.publish(piece).await?;
            progress.next += rejected.unwrap_or(piece.len());
            progress.acked = progress.next;
            if let Some(rejected) = rejected {
                self.window = 1;
                let cause = format!("RabbitMQ rejects a record of {}, which waits", piece[rejected].topic);
                return Ok(Sent::UntilFull(Error::transient(cause, "See whether a queue is full or down")));
            }
            self.window = self.window.saturating_add(1);
        }
        Ok(Sent::All)
    }

    /// Gives the place of the first record that the broker has rejected for now.
    async fn publish(&self, records: &[Record<'_>]) -> Result<Option<usize>> {
        let exchange = self.settings.exchange.as_str();
        let mut confirms = Vec::with_capacity(records.len());
        for &record in records {
            let topic = &**record.topic;
            let properties = properties(record)?;
            let options = BasicPublishOptions { mandatory: true, ..Default::default() };
            let body = record.value.unwrap_or_default();
            let confirm = self.channel.basic_publish(exchange.into(), topic.into(), options, body, properties).await;
            let has_failed = confirm.is_err();
            confirms.push((topic, confirm));
            // An earlier message's confirm has the reason why the channel was closed.
            if has_failed {
                break;
            }
        }
        let mut rejected = None;
        for (index, (topic, confirm)) in confirms.into_iter().enumerate() {
            let failed = |error| explain(&self.settings, &error).during(format_args!("publishing to {topic}"));
            match confirm.map_err(failed)?.await.map_err(failed)? {
                Confirmation::Ack(None) => {}
                Confirmation::Ack(Some(returned)) => {
                    return Err(Error::fatal(
                        format!("the exchange {exchange} has no queue for the routing key {}", returned.routing_key),
                        "Nothing was skipped. Bind a durable queue to it, or give it an alternate exchange",
                    ));
                }
                Confirmation::Nack(_) | Confirmation::NotRequested => rejected = rejected.or(Some(index)),
            }
        }
        Ok(rejected)
    }
}

impl SynchronousSink for RabbitMq {
    type Batch = Records;

    fn send(&mut self, records: &Records, progress: &mut Progress) -> Result<Sent> {
        if self.is_broken {
            *self = Self::open(&self.settings, &self.halt)?;
        }
        let sent = self.halt.clone().wait(self.deliver(&Vec::from_iter(records.iter()), progress))?;
        self.is_broken = sent.is_err();
        sent
    }

    /// Only spares the broker's log a warning, so it may fail.
    fn close(&mut self) -> Result<()> {
        let closing = self.connection.close(200, "the run has ended".into());
        self.halt.wait(async { _ = tokio::time::timeout(Duration::from_secs(1), closing).await })
    }
}

fn properties(record: Record<'_>) -> Result<BasicProperties> {
    let own = record.headers().map(|header| (String::from_utf8_lossy(header.name), header.value));
    let mut headers = FieldTable::default();
    let mut size = 0;
    let mut longest_name = record.topic.len();
    for (name, value) in own.chain(record.key.map(|key| (KEY_HEADER.into(), Some(key)))) {
        size += name.len() + value.map_or(0, <[u8]>::len) + 6;
        longest_name = longest_name.max(name.len());
        headers.insert((*name).into(), value.map_or(AMQPValue::Void, |value| AMQPValue::LongString(value.into())));
    }
    if size > MAX_HEADER_BYTES || longest_name > usize::from(u8::MAX) {
        return Err(Error::fatal(
            format!("a record of {} does not fit in an AMQP message", record.topic),
            "Keep the names of topics and headers to 255 bytes, and a record's key and headers to 120 KiB",
        ));
    }
    Ok(BasicProperties::default().with_delivery_mode(PERSISTENT).with_headers(headers))
}

fn uri(endpoint: &Endpoint) -> Result<AMQPUri> {
    let unusable = |why| Error::fatal(format!("cannot use sink.url: {why}"), "Write it as amqp://user@host:port/vhost");
    let mut uri: AMQPUri = endpoint.url.as_str().parse().map_err(unusable)?;
    // By the letter, a URL that ends in a slash names a virtual host without a name.
    if uri.vhost.is_empty() {
        uri.vhost = "/".into();
    }
    if let Some((user, password)) = &endpoint.login {
        uri.authority.userinfo.username.clone_from(user);
        uri.authority.userinfo.password = password.expose_secret().into();
    }
    Ok(uri)
}

fn tls(endpoint: &Endpoint) -> Result<OwnedTLSConfig> {
    let trust =
        endpoint.tls.trust.as_ref().map(|trust| CertificateStore::from(trust).certificates_as_pem()).transpose()?;
    let identity = endpoint
        .tls
        .identity
        .as_ref()
        .map(|identity| CertificateStore::from(identity).identity_as_pem())
        .transpose()?;
    Ok(OwnedTLSConfig {
        identity: identity.map(|pem| OwnedIdentity::PKCS8 { pem: pem.chain.into(), key: pem.key.into() }),
        cert_chain: trust,
    })
}

fn unavailable(settings: &RabbitMqSettings, why: &str) -> Error {
    http::unavailable(&format!("RabbitMQ at {}", settings.endpoint.url), why, "sink.")
}

fn explain(settings: &RabbitMqSettings, error: &lapin::Error) -> Error {
    let ErrorKind::ProtocolError(refusal) = error.kind() else { return unavailable(settings, &error.to_string()) };
    let remedy = match refusal.get_id() {
        403 | 530 => "Give sink.url a virtual host that exists, and a user who may write to the exchange there",
        404 => "Declare the exchange, or correct sink.rabbitmq.exchange",
        311 | 406 => "Nothing was skipped. Raise the broker's max_message_size, or leave the large column out",
        _ => return unavailable(settings, &error.to_string()),
    };
    Error::fatal(format!("RabbitMQ refuses{}", http::quote(refusal.get_message().as_str())), remedy)
        .with_code(ErrorCode::Amqp(refusal.get_id()))
}
