use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::{fmt, fs};

use bytes::Bytes;

use super::*;
use crate::model::Error;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/state-v1");

fn owner() -> Owner {
    Owner { connector: "shop".into(), sink: "kafka", sink_is_implied: false }
}

fn open(path: &Path, owner: Owner) -> Result<(CheckpointStore, Option<StoredCheckpoint<u32>>)> {
    CheckpointStore::open(Box::new(Directory::lock(path)?), owner)
}

fn files(path: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap());
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

fn fixture() -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    files(FIXTURE.as_ref()).iter().for_each(|(name, content)| fs::write(copy.path().join(name), content).unwrap());
    copy
}

fn update(state: u32, changes: &[(&str, Option<&[u8]>)]) -> CheckpointUpdate<u32> {
    let changes = changes.iter().map(|(name, content)| (name.to_string(), content.map(Bytes::copy_from_slice)));
    CheckpointUpdate { state, attachments: changes.collect() }
}

#[test]
fn the_first_format_opens_and_is_still_what_is_written() {
    let state = fixture();
    let (mut store, stored) = open(state.path(), owner()).unwrap();
    let attachments = [("table/a".into(), Bytes::from("first")), ("xa/é".into(), Bytes::from_static(b"\0\xff"))];
    assert_eq!(stored, Some(StoredCheckpoint { state: 7, attachments: attachments.into() }));

    store.save(&update(7, &[("table/a", Some(b"first")), ("table/b", None)])).unwrap();
    assert_eq!(files(state.path()), files(FIXTURE.as_ref()), "an unchanged attachment is not written again");
}

#[test]
fn every_torn_file_is_refused_and_left_as_it_is() {
    let state = fixture();
    for (name, whole) in files(state.path()) {
        for length in 0..whole.len() {
            fs::write(state.path().join(&name), &whole[..length]).unwrap();
            let before = files(state.path());
            let error = open(state.path(), owner()).err().unwrap();
            assert!(error.cause.contains("is damaged"), "{name} at {length}: {error}");
            assert_eq!(files(state.path()), before);
        }
        fs::write(state.path().join(&name), whole).unwrap();
    }
}

#[test]
fn an_altered_segment_is_refused() {
    let state = fixture();
    let (name, mut content) = files(state.path()).pop_first().unwrap();
    *content.last_mut().unwrap() ^= 1;
    fs::write(state.path().join(name), content).unwrap();
    assert!(open(state.path(), owner()).err().unwrap().cause.contains("missing or altered"));
}

#[test]
fn a_state_made_for_another_is_refused() {
    let state = fixture();
    let refusal = |owner| open(state.path(), owner).err().map(|error| error.to_string());
    assert!(refusal(Owner { connector: "billing".into(), ..owner() }).unwrap().contains("name=shop"));
    assert!(refusal(Owner { sink: "stdout", sink_is_implied: true, ..owner() }).unwrap().contains("sink.type=stdout"));
    assert_eq!(refusal(Owner { sink: "stdout", ..owner() }), None);

    fs::write(state.path().join("checkpoint.json"), r#"{"version":2,"other":[]}"#).unwrap();
    assert!(refusal(owner()).unwrap().contains("newer rowtide"));
}

#[test]
fn superseded_attachments_do_not_pile_up() {
    let state = tempfile::tempdir().unwrap();
    let (mut store, _) = open(state.path(), owner()).unwrap();
    for round in 0..10 {
        store.save(&update(round, &[("xa", Some(&vec![round as u8; 1 << 20]))])).unwrap();
    }
    store.save(&update(10, &[("xa", None)])).unwrap();
    assert!(files(state.path()).values().map(Vec::len).sum::<usize>() < 2 << 20);
    for round in 0..200 {
        store.save(&update(round, &[(&format!("table/{round}"), Some(b"definition"))])).unwrap();
    }
    assert!(files(state.path()).len() < 130);
    drop(store);
    assert_eq!(open(state.path(), owner()).unwrap().1.unwrap().attachments.len(), 200);
}

/// A directory that takes only so many more writes.
struct Crashing(Directory, Arc<AtomicIsize>);

impl Crashing {
    fn step(&mut self) -> Result<&mut Directory> {
        (self.1.fetch_sub(1, Ordering::Relaxed) > 0).then_some(&mut self.0).ok_or_else(|| Error::fatal("crash", ""))
    }
}

impl Display for Crashing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl StorageBackend for Crashing {
    fn read_checkpoint(&mut self) -> Result<Option<Vec<u8>>> {
        self.0.read_checkpoint()
    }

    fn write_checkpoint(&mut self, content: &[u8]) -> Result<()> {
        self.step()?.write_checkpoint(content)
    }

    fn read_segment(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        self.0.read_segment(name)
    }

    fn write_segment(&mut self, name: &str, content: &[u8]) -> Result<()> {
        self.step()?.write_segment(name, content)
    }

    fn retain_segments(&mut self, names: &[&str]) -> Result<()> {
        self.step()?.retain_segments(names)
    }
}

#[test]
fn a_crash_at_any_step_leaves_a_state_with_its_own_attachments() {
    let state = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(5);
    let mut history = vec![Attachments::new()];
    let mut last_saved = 0;
    for _ in 0..60 {
        let backend = Crashing(Directory::lock(state.path()).unwrap(), Arc::new(random.isize(0..12).into()));
        let (mut store, stored) = CheckpointStore::open::<u32>(Box::new(backend), owner()).unwrap();
        let StoredCheckpoint { state: found, mut attachments } =
            stored.unwrap_or(StoredCheckpoint { state: 0, attachments: Attachments::new() });
        assert!(found >= last_saved && attachments == history[found as usize]);
        loop {
            let content = random.bool().then(|| vec![random.u8(..); random.usize(..400_000)].into());
            let change = AttachmentChange { name: random.u8(..3).to_string(), content };
            change.apply_to(&mut attachments);
            let update =
                CheckpointUpdate { state: history.len() as u32, attachments: [(change.name, change.content)].into() };
            history.push(attachments.clone());
            match store.save(&update) {
                Ok(()) => last_saved = update.state,
                Err(_) => break,
            }
        }
    }
}

#[test]
fn mutated_segments_never_panic() {
    let (_, whole) = files(FIXTURE.as_ref()).pop_first().unwrap();
    assert_eq!(segment::decode(&whole).unwrap().len(), 2);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut bytes = whole.clone();
        bytes[random.usize(..whole.len())] = random.u8(..);
        if let Some(changes) = segment::decode(&bytes) {
            assert_eq!(segment::encode(changes.iter().map(|change| (&change.name, change.content.as_ref()))), bytes);
        }
    }
}
