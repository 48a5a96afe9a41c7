//! Everything that would stop a run or do harm: the one list that `check` prints and that `run` starts by.
//!
//! Nothing here changes anything, and no fault hides one that could still be found.

mod keys;
mod partitions;
pub mod sample_keys;
mod sink;
mod source;
mod tables;

use std::sync::Arc;

use super::state::ConnectorState;
use crate::config::Config;
use crate::source::{Review, Source};
pub use sink::SinkAccess;

/// What the store says of the connector.
pub enum PriorState<P> {
    /// It has never stored a checkpoint.
    New,
    Stored(Box<ConnectorState<P>>),
    /// A state that cannot be read is not known to be missing.
    Unknown,
}

impl<P> PriorState<P> {
    pub fn of(state: Option<ConnectorState<P>>) -> Self {
        state.map_or(Self::New, |state| Self::Stored(state.into()))
    }

    /// A connector that has nothing but this position.
    pub fn at(position: P) -> Self {
        let mut state = ConnectorState::default();
        state.position = Some(position);
        Self::Stored(state.into())
    }

    fn is_new(&self) -> bool {
        matches!(self, Self::New)
    }

    pub fn position(&self) -> Option<&P> {
        match self {
            Self::Stored(state) => state.position.as_ref(),
            Self::New | Self::Unknown => None,
        }
    }

    /// Notes what keeps a first start back, but is no reason to halt a stream that works without it.
    fn refuse_first_start(&self, text: String, review: &mut Review) {
        if self.position().is_some() { review.warnings.push(text) } else { review.faults.push(text) }
    }
}

pub async fn review<S: Source>(
    config: &Arc<Config>,
    source: &S,
    prior: &PriorState<S::Position>,
    sink: SinkAccess,
) -> Review {
    let mut review = Review::default();
    // A server that cannot be reached is one fault, not one for each question.
    let (mut admin, mut reader) = match tokio::try_join!(source.admin(), source.reader()) {
        Ok(connections) => connections,
        Err(fault) => {
            review.add(fault);
            return review;
        }
    };
    source::review(config, source, &mut admin, prior, &mut review).await;
    let tables = tables::review(config, &mut reader, prior, &mut review).await.unwrap_or_else(|fault| {
        review.add(fault);
        Vec::new()
    });
    if let Err(fault) = keys::review(config, &mut reader, prior, &mut review).await {
        review.add(fault);
    }
    if let Err(fault) = partitions::review(config, &mut admin, &mut reader, &mut review).await {
        review.add(fault);
    }
    sink::review(config, sink, tables, prior.position().is_some(), &mut review).await;
    review
}
