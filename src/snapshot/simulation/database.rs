//! A database of one table, whose commits are logged some time before they become visible.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::model::{Column, Key, Kind, Position, Rows, Scalar, SourceType, Table, TableName, Value};
use crate::source::{Chunk, ChunkRequest, Part};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuple {
    pub id: i64,
    /// Updates change it freely, and it may serve as a surrogate key.
    pub rank: i64,
    /// TOASTed, so an update that leaves it alone does not log it.
    pub big: i64,
}

#[derive(Clone, Debug)]
pub enum Write {
    Insert(Tuple),
    Update { old: Tuple, new: Tuple },
    Delete(i64),
    Truncate,
    Signal { id: String, is_insert: bool },
}

/// The number of whole transactions read, and of writes in the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place(pub usize, pub usize);

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl Position for Place {
    type Mark = usize;
    /// The first transaction that is not visible.
    type View = usize;

    fn has_reached(&self, mark: &usize) -> bool {
        self.0 >= *mark
    }

    fn is_visible_in(&self, view: &usize) -> bool {
        self.0 + usize::from(self.1 > 0) <= *view
    }

    fn is_between_transactions(&self) -> bool {
        self.1 == 0
    }
}

pub fn table(name: &str, columns: &[(&str, Kind)]) -> Arc<Table> {
    let column = |(name, kind): &(&str, Kind)| Column {
        name: (*name).into(),
        kind: kind.clone(),
        nullable: false,
        default: None,
        generated: false,
        source_type: SourceType::default(),
        comment: None,
    };
    let columns = columns.iter().map(column).collect();
    Arc::new(Table { name: TableName::new("s", name), columns, key: vec![0], identity: vec![0], ancestors: Vec::new() })
}

pub struct Database {
    pub table: Arc<Table>,
    pub log: Vec<Vec<Write>>,
    pub latest: BTreeMap<i64, Tuple>,
    visible: BTreeMap<i64, Tuple>,
    /// Transactions that are only logged, with the rows that they keep locked.
    hidden: BTreeMap<usize, BTreeSet<i64>>,
    used: BTreeSet<i64>,
    /// Keys that are left over in the topic, which inserts take first.
    vacant: Vec<i64>,
}

fn apply(rows: &mut BTreeMap<i64, Tuple>, write: &Write) {
    match *write {
        Write::Insert(new) => drop(rows.insert(new.id, new)),
        Write::Update { old, new } => drop((rows.remove(&old.id), rows.insert(new.id, new))),
        Write::Delete(id) => drop(rows.remove(&id)),
        Write::Truncate => rows.clear(),
        Write::Signal { .. } => {}
    }
}

impl Database {
    pub fn filled(rng: &mut Rng) -> Self {
        let table = table("t", &[("id", Kind::Int64), ("rank", Kind::Int64), ("big", Kind::Int64)]);
        let (log, latest, visible, hidden, used) = Default::default();
        let mut database = Self { table, log, latest, visible, hidden, used, vacant: Vec::new() };
        for _ in 0..rng.usize(0..24) {
            let tuple = database.new_tuple(rng);
            database.latest.insert(tuple.id, tuple);
        }
        database.visible = database.latest.clone();
        database
    }

    /// No key is used twice: a consumer could not tell from a replay which row an omitted value belongs to.
    fn new_tuple(&mut self, rng: &mut Rng) -> Tuple {
        let id = std::iter::repeat_with(|| rng.i64(0..10_000)).find(|&id| self.used.insert(id)).unwrap();
        Tuple { id, rank: rng.i64(0..6), big: rng.i64(..) }
    }

    /// A row that the table is said to have had once.
    pub fn vacate(&mut self, rng: &mut Rng) -> Tuple {
        let tuple = self.new_tuple(rng);
        self.vacant.push(tuple.id);
        tuple
    }

    pub fn commit_random(&mut self, rng: &mut Rng) {
        if rng.u8(..60) == 0 {
            while self.reveal_one(rng) {}
            self.latest.clear();
            self.visible.clear();
            return self.log.push(vec![Write::Truncate]);
        }
        let (mut writes, mut locks) = (Vec::new(), BTreeSet::new());
        for _ in 0..rng.usize(1..4) {
            let mut fresh = self.new_tuple(rng);
            let is_free = |tuple: &&Tuple| !self.hidden.values().any(|locked| locked.contains(&tuple.id));
            let free: Vec<_> = self.latest.values().filter(is_free).copied().collect();
            let old = rng.choice(free).unwrap_or(fresh);
            let write = match if old == fresh { 0 } else { rng.u8(..10) } {
                0 => {
                    fresh.id = self.vacant.pop().unwrap_or(fresh.id);
                    Write::Insert(fresh)
                }
                1 => Write::Delete(old.id),
                2 | 3 => Write::Update { old, new: Tuple { id: fresh.id, ..old } },
                4 => Write::Update { old, new: Tuple { big: fresh.big, ..old } },
                5 => Write::Update { old, new: old },
                _ => Write::Update { old, new: Tuple { rank: fresh.rank, ..old } },
            };
            locks.extend([old.id, fresh.id]);
            apply(&mut self.latest, &write);
            writes.push(write);
        }
        self.hidden.insert(self.log.len(), locks);
        self.log.push(writes);
    }

    /// Makes any one of the logged transactions visible.
    pub fn reveal_one(&mut self, rng: &mut Rng) -> bool {
        let Some(&index) = rng.choice(self.hidden.keys()) else { return false };
        self.hidden.remove(&index);
        self.log[index].iter().for_each(|write| apply(&mut self.visible, write));
        true
    }

    pub fn chunk(&self, request: &ChunkRequest) -> Chunk<Place> {
        let field = |tuple: &Tuple, name: &String| if name == "id" { tuple.id } else { tuple.rank };
        let key_of = |tuple: &Tuple| request.order.iter().map(|name| field(tuple, name)).collect::<Vec<_>>();
        let to_key = |tuple: &Tuple| Key(key_of(tuple).into_iter().map(Scalar::Int).collect());
        let numbers = |key: &Key| key.0.iter().map(|part| part.to_string().parse().unwrap()).collect::<Vec<i64>>();
        let mut tuples: Vec<_> = self.visible.values().collect();
        tuples.sort_by_key(|tuple| key_of(tuple));
        let greatest = tuples.last().filter(|_| request.find_greatest).map(|tuple| to_key(tuple));
        let mut more_after = None;
        match &request.part {
            Part::Keys(keys) => tuples.retain(|tuple| keys.contains(&to_key(tuple))),
            Part::Range(range) => {
                tuples.retain(|tuple| range.after.as_ref().is_none_or(|after| key_of(tuple) > numbers(after)));
                tuples.retain(|tuple| range.through.as_ref().is_none_or(|end| key_of(tuple) <= numbers(end)));
                tuples.truncate(request.max_rows);
                more_after = tuples.get(request.max_rows - 1).map(|tuple| to_key(tuple));
            }
        }
        let mut rows = Rows::default();
        for tuple in tuples {
            rows.push_row([tuple.id, tuple.rank, tuple.big].map(Value::Int));
        }
        let view = self.hidden.keys().next().copied().unwrap_or(self.log.len());
        Chunk { table: self.table.clone(), rows, more_after, greatest, view }
    }
}
