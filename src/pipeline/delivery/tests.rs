use std::path::Path;
use std::sync::Mutex;

use futures_util::FutureExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::*;
use crate::checkpoint::{Cadence, CheckpointStore, Directory, Owner};
use crate::sink::{Receipt, Sink};

#[derive(Debug, PartialEq)]
enum Step {
    Wrote(usize),
    Redeeming,
    Stored(u32),
}

/// Each receipt waits for the test's verdict.
struct Gated {
    steps: UnboundedSender<Step>,
    verdicts: Arc<Mutex<mpsc::Receiver<Result<()>>>>,
}

impl Sink for Gated {
    fn write(&mut self, records: &Records) -> Result<()> {
        let _ = self.steps.send(Step::Wrote(records.len()));
        Ok(())
    }

    fn receipt(&mut self) -> Receipt {
        let (steps, verdicts) = (self.steps.clone(), self.verdicts.clone());
        Box::new(move || {
            let _ = steps.send(Step::Redeeming);
            verdicts.lock().unwrap().recv().unwrap_or_else(|_| Err(Error::fatal("the test has ended", "")))
        })
    }
}

async fn start(path: &Path, cadence: Cadence) -> (Delivery<u32>, UnboundedReceiver<Step>, mpsc::Sender<Result<()>>) {
    let ((steps, seen), (judge, verdicts)) = (unbounded_channel(), mpsc::channel());
    let sink = Box::new(Gated { steps: steps.clone(), verdicts: Arc::new(verdicts.into()) });
    let owner = Owner { connector: "shop".into(), sink: "gated", sink_is_implied: false };
    let (journal, stored) = CheckpointStore::open(Box::new(Directory::lock(path).unwrap()), owner).unwrap();
    let open = move |_: &Halt| Ok((Output { sink, journal: Some(journal), cadence }, stored));
    let (delivery, _) =
        Delivery::start(open, move |update: &Update<u32>| _ = steps.send(Step::Stored(update.state))).await.unwrap();
    (delivery, seen, judge)
}

/// Each write tells of the batches that were foreseen since the last, and then waits for the test.
struct Watchful {
    foreseen: Vec<usize>,
    turns: mpsc::Receiver<()>,
    told: UnboundedSender<Vec<usize>>,
}

impl Sink for Watchful {
    fn foresee(&mut self, records: &Records) {
        self.foreseen.push(records.len());
    }

    fn write(&mut self, _: &Records) -> Result<()> {
        let _ = (self.told.send(std::mem::take(&mut self.foreseen)), self.turns.recv());
        Ok(())
    }

    fn receipt(&mut self) -> Receipt {
        Box::new(|| Ok(()))
    }
}

#[tokio::test]
async fn a_sink_foresees_the_batches_that_queued_up_while_it_was_busy() {
    let ((told, mut heard), (go_on, turns)) = (unbounded_channel(), mpsc::channel());
    let sink = Box::new(Watchful { foreseen: Vec::new(), turns, told });
    let open = move |_: &Halt| Ok((Output { sink, journal: None, cadence: Cadence::Trailing }, None));
    let (mut delivery, _) = Delivery::<u32>::start(open, |_| {}).await.unwrap();
    delivery.send(batch(1), None).await.unwrap();
    heard.recv().await;
    for count in 2..=4 {
        delivery.send(batch(count), None).await.unwrap();
    }
    drop(go_on);
    assert_eq!([heard.recv().await, heard.recv().await], [Some(vec![2, 3, 4]), Some(vec![])]);
    delivery.close().await;
}

fn batch(count: usize) -> Records {
    let (mut records, topic) = (Records::default(), "t".into());
    (0..count).for_each(|_| records.push(&topic, None, None));
    records
}

fn at(state: u32) -> Option<Checkpoint<u32>> {
    Some(Checkpoint { state, attachments: Vec::new(), between_transactions: true })
}

#[tokio::test]
async fn a_state_is_stored_only_after_its_receipt_and_records_flow_meanwhile() {
    let state = tempfile::tempdir().unwrap();
    let (mut delivery, mut steps, judge) = start(state.path(), Cadence::Trailing).await;
    delivery.send(batch(20_000), at(1)).await.unwrap();
    assert_eq!([steps.recv().await, steps.recv().await], [Some(Step::Wrote(20_000)), Some(Step::Redeeming)]);
    delivery.send(batch(1), at(2)).await.unwrap();
    assert_eq!(steps.recv().await, Some(Step::Wrote(1)));
    assert!(!state.path().join("checkpoint.json").exists());

    judge.send(Ok(())).unwrap();
    assert_eq!([steps.recv().await, steps.recv().await], [Some(Step::Stored(1)), Some(Step::Redeeming)]);
    judge.send(Err(Error::fatal("rejected", ""))).unwrap();
    assert_eq!(delivery.failed().await.cause, "rejected");
    assert_eq!(delivery.send(batch(1), at(3)).await.unwrap_err().cause, "rejected");
    assert_eq!(delivery.flush().await.unwrap_err().cause, "rejected");
    delivery.close().await;
    assert_eq!(steps.recv().await, None);
    assert!(std::fs::read_to_string(state.path().join("checkpoint.json")).unwrap().ends_with(r#""state":1}"#));
}

#[tokio::test]
async fn a_stalled_sink_holds_the_sender_back_and_a_cancelled_send_queues_nothing() {
    let state = tempfile::tempdir().unwrap();
    let (mut delivery, mut steps, judge) = start(state.path(), Cadence::Trailing).await;
    let mut sent = 0;
    while delivery.send(batch(10_000), at(sent + 1)).now_or_never().is_some() {
        sent += 1;
        assert!(sent < 30, "the queue has no bound");
    }
    (0..=sent).for_each(|_| judge.send(Ok(())).unwrap());
    delivery.flush().await.unwrap();
    delivery.close().await;
    let steps: Vec<_> = std::iter::from_fn(|| steps.try_recv().ok()).collect();
    assert_eq!(steps.iter().filter(|step| matches!(step, Step::Wrote(_))).count(), sent as usize);
    assert_eq!(steps.last(), Some(&Step::Stored(sent)));
}

#[tokio::test]
async fn a_transaction_holds_its_state_before_it_commits_and_announces_it_after() {
    let state = tempfile::tempdir().unwrap();
    let cadence = Cadence::Transactional { interval: Duration::ZERO, max_age: Duration::ZERO, max_bytes: 0 };
    let (mut delivery, mut steps, judge) = start(state.path(), cadence).await;
    delivery.send(batch(1), at(1)).await.unwrap();
    delivery.send(batch(2), at(2)).await.unwrap();
    assert_eq!([steps.recv().await, steps.recv().await], [Some(Step::Wrote(1)), Some(Step::Redeeming)]);
    assert!(state.path().join("checkpoint.json").exists());
    judge.send(Ok(())).unwrap();
    assert_eq!([steps.recv().await, steps.recv().await], [Some(Step::Stored(1)), Some(Step::Wrote(2))]);
}
