//! The faults, and the broker that some of them strike.

use crate::support::*;

/// How many faults a round has.
pub const DECK: usize = 24;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    /// `kill -9`, and again while the next run starts.
    KillTwice,
    Terminate,
    DatabaseCut,
    /// The connections stay silent for good, so rowtide must give them up by itself.
    DatabaseFreeze,
    DatabaseRestart,
    DatabaseCrash,
    BrokerCut,
    BrokerFreeze,
    BrokerRestart,
    BrokerCrash,
}

/// The broker goes down only once a round, since that takes long and strikes every connector.
pub fn shuffled_deck(seed: u64, random: &mut fastrand::Rng) -> Vec<Fault> {
    let counts = [
        (Fault::Kill, 6),
        (Fault::KillTwice, 2),
        (Fault::Terminate, 3),
        (Fault::DatabaseCut, 4),
        (Fault::DatabaseFreeze, 2),
        (Fault::DatabaseRestart, 2),
        (Fault::DatabaseCrash, 2),
        (Fault::BrokerCut, 1),
        (Fault::BrokerFreeze, 1),
        (if seed.is_multiple_of(2) { Fault::BrokerCrash } else { Fault::BrokerRestart }, 1),
    ];
    let mut deck: Vec<_> = counts.into_iter().flat_map(|(fault, count)| std::iter::repeat_n(fault, count)).collect();
    assert_eq!(deck.len(), DECK);
    random.shuffle(&mut deck);
    deck
}

/// A broker that names a proxy as its address, so that every client goes through it.
pub struct Broker {
    pub kafka: Kafka,
    pub proxy: Proxy,
}

impl Broker {
    pub fn start() -> Broker {
        let proxy = Proxy::to(0);
        // The broker too goes through the proxy, to write the markers that end a transaction.
        let settings = format!("advertised.listeners=PLAINTEXT://127.0.0.1:{} request.timeout.ms=4000", proxy.port());
        let kafka = Kafka::private(&settings);
        proxy.redirect(kafka.server.port());
        Broker { kafka, proxy }
    }
}
