//! Faults at random moments under writes, and then an audit of every record against the database's own ledger.
//!
//! A round deals one deck of faults to four connectors, one for each database and guarantee, which share a broker. The
//! seed fixes the faults, the options and the writes, but not how they interleave. `scripts/chaos` plays more rounds.

mod audit;
mod fault;
mod trial;
mod writers;

use std::collections::BTreeSet;
use std::str::FromStr;

use crate::support::*;
use fault::{Broker, DECK};
use trial::Trial;

/// A frozen walsender holds its slot until this timeout.
const POSTGRES: &str = "postgres-17 wal_sender_timeout=4s";
/// Otherwise a killed server loses commits that its binlog has.
const MYSQL: &str = "mysql-8.4 innodb-flush-log-at-trx-commit=1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    InitialSnapshot,
    IncrementalSnapshot,
    Stream,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Guarantee {
    AtLeastOnce,
    ExactlyOnce,
}

fn setting<T: FromStr>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Runs the jobs side by side.
fn together<T: Send>(jobs: impl IntoIterator<Item = impl FnOnce() -> T + Send>) -> Vec<T> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = jobs.into_iter().map(|job| scope.spawn(job)).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

#[test]
fn faults_lose_no_change_and_under_exactly_once_repeat_none() {
    let (first_seed, faults) = (setting("CHAOS_SEED", 1_u64), setting("CHAOS_FAULTS", DECK));
    let (broker, databases) = std::thread::scope(|scope| {
        let broker = scope.spawn(Broker::start);
        let databases = together([POSTGRES, POSTGRES, MYSQL, MYSQL].map(|spec| move || Database::on(spec)));
        (broker.join().unwrap(), databases)
    });
    let mut struck = BTreeSet::new();
    for seed in (first_seed..).take(faults.div_ceil(DECK)) {
        let mut random = fastrand::Rng::with_seed(seed);
        let deck = fault::shuffled_deck(seed, &mut random);
        let guarantees = [Guarantee::AtLeastOnce, Guarantee::ExactlyOnce].into_iter().cycle();
        let trials: Vec<_> = (databases.iter().zip(guarantees))
            .map(|(db, guarantee)| Trial::prepare(&broker, db, guarantee, seed, random.fork()))
            .collect();
        let hands = deck.chunks(DECK / trials.len());
        let played = together(trials.into_iter().zip(hands).map(|(trial, hand)| move || trial.play(hand)));
        // The audits wait until no connector strikes the broker any more.
        together(played.iter().map(|trial| move || trial.audit()));
        struck.extend(played.iter().flat_map(|trial| &trial.struck).copied());
    }
    assert_eq!(Vec::from_iter(struck), [Phase::InitialSnapshot, Phase::IncrementalSnapshot, Phase::Stream]);
}
