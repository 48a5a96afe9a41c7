use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};

use futures_util::FutureExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::*;
use crate::checkpoint::{Checkpoint, CheckpointStore, Directory, Owner};
use crate::config::sink::CommitMode;
use crate::sink::{Ack, MessageSink, Sink};

#[derive(Debug, PartialEq)]
enum Step {
    Wrote(usize),
    Waiting,
    Committed,
    Stored(u32),
}

/// Each acknowledgement waits for the test's verdict.
struct Gated {
    steps: UnboundedSender<Step>,
    verdicts: Arc<Mutex<mpsc::Receiver<Result<()>>>>,
}

impl MessageSink for Gated {
    fn write(&mut self, records: &Records) -> Result<()> {
        let _ = self.steps.send(Step::Wrote(records.len()));
        Ok(())
    }
}

impl Sink for Gated {
    fn commit(&mut self) -> Result<()> {
        let _ = self.steps.send(Step::Committed);
        Ok(())
    }

    fn ack(&mut self) -> Result<Ack> {
        let steps = self.steps.clone();
        let verdicts = self.verdicts.clone();
        Ok(Ack::pending(move || {
            let _ = steps.send(Step::Waiting);
            verdicts.lock().unwrap().recv().unwrap_or_else(|_| Err(Error::fatal("the test has ended", "")))
        }))
    }
}

type Queue = BatchQueue<Records, u32>;

async fn open(
    sink: impl MessageSink + 'static,
    store: Option<CheckpointStore>,
    commit_mode: CommitMode,
    on_stored: impl Fn(&CheckpointUpdate<u32>) + Send + Sync + 'static,
) -> (Delivery, Queue) {
    let destination = Destination { sink: AnySink::Messages(Box::new(sink)), store, commit_mode, stored: None };
    let OpenDelivery { delivery, queue, .. } = Delivery::start(|_| Ok(destination), on_stored).await.unwrap();
    let SinkQueue::Messages(queue) = queue else { panic!("a sink of messages got a queue of rows") };
    (delivery, queue)
}

async fn start(path: &Path, mode: CommitMode) -> (Delivery, Queue, UnboundedReceiver<Step>, mpsc::Sender<Result<()>>) {
    let (steps, seen) = unbounded_channel();
    let (judge, verdicts) = mpsc::channel();
    let sink = Gated { steps: steps.clone(), verdicts: Arc::new(verdicts.into()) };
    let owner = Owner { connector: "shop".into(), sink: "gated", sink_is_implied: false };
    let (store, _) = CheckpointStore::open::<u32>(Box::new(Directory::lock(path).unwrap()), owner).unwrap();
    let (delivery, queue) =
        open(sink, Some(store), mode, move |update| _ = steps.send(Step::Stored(update.state))).await;
    (delivery, queue, seen, judge)
}

/// Each write tells of the batches that were prepared since the last, and then waits for the test.
struct Watchful {
    prepared: Vec<usize>,
    turns: mpsc::Receiver<()>,
    told: UnboundedSender<Vec<usize>>,
}

impl MessageSink for Watchful {
    fn prepare(&mut self, records: &Records) {
        self.prepared.push(records.len());
    }

    fn write(&mut self, _: &Records) -> Result<()> {
        let _ = (self.told.send(std::mem::take(&mut self.prepared)), self.turns.recv());
        Ok(())
    }
}

impl Sink for Watchful {
    fn ack(&mut self) -> Result<Ack> {
        Ok(Ack::DONE)
    }
}

#[tokio::test]
async fn a_sink_is_prepared_for_the_batches_that_queued_up_while_it_was_busy() {
    let (told, mut heard) = unbounded_channel();
    let (go_on, turns) = mpsc::channel();
    let sink = Watchful { prepared: Vec::new(), turns, told };
    let (delivery, mut queue) = open(sink, None, CommitMode::Trailing, |_| {}).await;
    queue.send(batch(1), None).await.unwrap();
    heard.recv().await;
    for count in 2..=4 {
        queue.send(batch(count), None).await.unwrap();
    }
    drop(go_on);
    assert_eq!([heard.recv().await, heard.recv().await], [Some(vec![2, 3, 4]), Some(vec![])]);
    delivery.close().await;
}

fn batch(count: usize) -> Records {
    let mut records = Records::default();
    let topic = "t".into();
    (0..count).for_each(|_| records.push(&topic, None, None));
    records
}

fn at(state: u32) -> Option<Checkpoint<u32>> {
    Some(Checkpoint { state, attachments: Vec::new(), between_transactions: true })
}

#[tokio::test]
async fn a_state_is_stored_only_after_its_ack_and_records_flow_meanwhile() {
    let state = tempfile::tempdir().unwrap();
    let (mut delivery, mut queue, mut steps, judge) = start(state.path(), CommitMode::Trailing).await;
    queue.send(batch(20_000), at(1)).await.unwrap();
    assert_eq!([steps.recv().await, steps.recv().await], [Some(Step::Wrote(20_000)), Some(Step::Waiting)]);
    queue.send(batch(1), at(2)).await.unwrap();
    assert_eq!(steps.recv().await, Some(Step::Wrote(1)));
    assert!(!state.path().join("checkpoint.json").exists());

    judge.send(Ok(())).unwrap();
    assert_eq!([steps.recv().await, steps.recv().await], [Some(Step::Stored(1)), Some(Step::Waiting)]);
    judge.send(Err(Error::fatal("rejected", ""))).unwrap();
    assert_eq!(delivery.failed().await.cause, "rejected");
    assert_eq!(queue.send(batch(1), at(3)).await.unwrap_err().cause, "rejected");
    assert_eq!(delivery.flush().await.unwrap_err().cause, "rejected");
    delivery.close().await;
    assert_eq!(steps.recv().await, None);
    assert!(std::fs::read_to_string(state.path().join("checkpoint.json")).unwrap().ends_with(r#""state":1}"#));
}

#[tokio::test]
async fn a_stalled_sink_holds_the_sender_back_and_a_cancelled_send_queues_nothing() {
    let state = tempfile::tempdir().unwrap();
    let (mut delivery, mut queue, mut steps, judge) = start(state.path(), CommitMode::Trailing).await;
    let mut sent = 0;
    while queue.send(batch(10_000), at(sent + 1)).now_or_never().is_some() {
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
    let mode = CommitMode::Transactional { interval: Duration::ZERO, max_age: Duration::ZERO, max_bytes: 0 };
    let (_delivery, mut queue, mut steps, judge) = start(state.path(), mode).await;
    queue.send(batch(1), at(1)).await.unwrap();
    queue.send(batch(2), at(2)).await.unwrap();
    assert_eq!([steps.recv().await, steps.recv().await], [Some(Step::Wrote(1)), Some(Step::Waiting)]);
    assert!(state.path().join("checkpoint.json").exists());
    judge.send(Ok(())).unwrap();
    assert_eq!(steps.recv().await, Some(Step::Committed));
    assert_eq!([steps.recv().await, steps.recv().await], [Some(Step::Stored(1)), Some(Step::Wrote(2))]);
}
