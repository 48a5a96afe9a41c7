//! The server's settings, our privileges, the stored position and the slot.

use super::prior_state::PriorState;
use crate::config::Config;
use crate::model::{Error, ErrorKind};
use crate::source::{ExistingSlot, Review, Source, SourceAdmin};

pub async fn review<S: Source>(
    config: &Config,
    source: &S,
    admin: &mut S::Admin,
    prior: &PriorState<S::Position>,
    review: &mut Review,
) {
    let mode = config.snapshot.mode;
    match source.inspect(prior.position().filter(|_| mode.streams)).await {
        Ok(inspection) => {
            let slot = inspection.existing_slot.filter(|_| prior.is_new());
            review.faults.extend(slot.and_then(|slot| slot_fault(config, &slot)).map(|fault| fault.to_string()));
        }
        Err(fault) if fault.kind == ErrorKind::PositionLost => review.lost = Some(fault),
        Err(fault) => review.add(fault),
    }
    if !mode.streams {
        return;
    }
    if config.migration.skipped_truncates && config.sink.row_rules().is_none() {
        let text = "A TRUNCATE is published as a record. To keep Debezium's default, set skipped.operations=t";
        review.defaults.push(text.into());
    }
    match admin.review(prior.is_new()).await {
        Ok(found) => review.extend(found),
        Err(fault) => review.add(fault),
    }
    if let Some(watermarks) = &config.snapshot.window.watermarks {
        match admin.review_watermarks(watermarks).await {
            Ok(found) => {
                found.faults.into_iter().for_each(|fault| prior.refuse_first_start(fault, review));
                review.warnings.extend(found.warnings);
            }
            Err(fault) => review.add(fault),
        }
    }
}

/// Why a connector without a state may not read a slot that it finds.
fn slot_fault(config: &Config, slot: &ExistingSlot) -> Option<Error> {
    let name = &slot.name;
    if config.sink.is_implicit_stdout() {
        return Some(Error::fatal(
            format!("the slot `{name}` exists already, and this config would drain it to stdout"),
            "Set bootstrap.servers to publish to Kafka, or another slot.name for a trial. To print the slot's changes, \
             set sink.type=stdout",
        ));
    }
    slot.may_be_foreign.then(|| {
        Error::fatal(
            format!(
                "the slot `{name}` may be another reader's: it has been read or moved, and this connector has no \
                 state. Reading it would take that reader's changes away"
            ),
            "Give this connector a slot.name of its own. To go on from Debezium, run `rowtide adopt`. If nobody else \
             needs the slot, set slot.takeover=true for one start",
        )
    })
}
