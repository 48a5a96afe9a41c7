//! Places in the write-ahead log, and which transactions a read can see.
//!
//! A position's LSN lies between transactions: all that committed before it has been read, and starting there makes
//! the server send exactly the rest. A row's own LSN is never used, since those repeat and go backwards.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::client::postgres::Lsn;
use crate::model::{Error, Position, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WalPosition {
    /// The cluster's system identifier, which its standbys and backups share.
    pub system: String,
    pub timeline: u32,
    /// When the server was started, if it was a standby. Its stream does not tell of a promotion, so
    /// `timeline` may lag; but for as long as one server runs, its history only grows.
    pub standby_started: Option<String>,
    pub lsn: Lsn,
    /// Where the last commit ended, for `source.sequence`.
    pub last_commit: Option<Lsn>,
    pub unfinished: Option<Unfinished>,
    /// Transactions that were read, and that no snapshot has been seen to show yet.
    pub unseen: Xids,
    #[serde(rename = "reading", default, skip_serializing_if = "Option::is_none")]
    pub decoding: Option<Decoding>,
}

/// How the log up to a position was read. The same stretch, read in the same way, gives the same commits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decoding {
    /// From here on it was read with these options.
    pub since: Lsn,
    /// A checksum of the plugin's options.
    pub options: u32,
    pub server_started: String,
}

/// A transaction of which only the first rows have been read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unfinished {
    pub xid: u32,
    /// When it committed. Another timeline may use the id again, but not at the same microsecond.
    pub time: i64,
    /// Where its commit record starts, if the plugin tells beforehand.
    pub commit: Option<Lsn>,
    /// Changes, truncates and messages, of tables that are not captured too.
    pub rows: u64,
}

impl WalPosition {
    pub fn new(system: String, timeline: u32, lsn: Lsn) -> Self {
        Self {
            system,
            timeline,
            standby_started: None,
            lsn,
            last_commit: None,
            unfinished: None,
            unseen: Xids::default(),
            decoding: None,
        }
    }

    /// How far a server's history must agree with the one that was read.
    pub fn depends_on(&self) -> Lsn {
        let commit = self.unfinished.and_then(|unfinished| unfinished.commit);
        commit.map_or(self.lsn, |start| Lsn(start.0.saturating_add(1)))
    }
}

impl fmt::Display for WalPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lsn.fmt(f)?;
        self.unfinished.map_or(Ok(()), |open| write!(f, " and {} rows of transaction {}", open.rows, open.xid))
    }
}

impl Position for WalPosition {
    type Mark = Mark;
    type View = View;

    fn has_reached(&self, mark: &Mark) -> bool {
        self.lsn >= mark.lsn
    }

    fn is_visible_in(&self, view: &View) -> bool {
        self.unseen.iter().all(|xid| view.sees(xid))
    }

    fn is_between_transactions(&self) -> bool {
        self.unfinished.is_none()
    }
}

#[derive(Clone, Debug)]
pub struct Mark {
    pub lsn: Lsn,
    /// A view of exactly the transactions before `lsn`. It places those whose plugin does not say where they commit.
    pub view: Option<Arc<View>>,
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lsn.fmt(f)
    }
}

/// What `pg_current_snapshot()` returns. Transaction ids are 64 bits wide here, so they do not wrap.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// No transaction from this one on had ended.
    pub horizon: u64,
    /// Those below the horizon that had not ended, in order.
    running: Vec<u64>,
}

impl View {
    pub fn sees(&self, xid: u64) -> bool {
        xid < self.horizon && self.running.binary_search(&xid).is_err()
    }

    /// The full id of a transaction that the log or a catalog row names by its low half.
    pub fn widen(&self, xid: u32) -> u64 {
        let distance = xid.wrapping_sub(self.horizon as u32) as i32;
        self.horizon.saturating_add_signed(distance.into())
    }

    /// Whether no transaction ended between `earlier` and this view, other than `except`.
    pub fn adds_nothing_to(&self, earlier: &Self, except: Option<u64>) -> bool {
        let mut open = earlier.running.iter().copied().chain(earlier.horizon..self.horizon);
        open.all(|xid| !self.sees(xid) || Some(xid) == except)
    }
}

impl FromStr for View {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (horizon, running) = text.split_once(':')?.1.split_once(':')?;
            let running = running.split_terminator(',').map(|xid| xid.parse().ok()).collect::<Option<_>>()?;
            Some(Self { horizon: horizon.parse().ok()?, running })
        };
        parse().ok_or_else(|| Error::undecodable(format_args!("the snapshot `{text}`")))
    }
}

/// Transaction ids as inclusive runs, since commits come nearly in the order of their ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Xids(Vec<(u64, u64)>);

impl Xids {
    pub fn push(&mut self, xid: u64) {
        match self.0.last_mut() {
            Some((first, last)) if (*first..=last.saturating_add(1)).contains(&xid) => *last = xid.max(*last),
            _ => self.0.push((xid, xid)),
        }
    }

    pub fn runs(&self) -> usize {
        self.0.len()
    }

    fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|&(first, last)| first..=last)
    }

    /// What one view sees, every later one sees too.
    pub fn forget_seen(&mut self, view: &View) {
        std::mem::take(self).iter().filter(|&xid| !view.sees(xid)).for_each(|xid| self.push(xid));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_position_still_opens() {
        let stored = r#"{"system":"7301","timeline":2,"standby_started":null,"lsn":"1/A0","last_commit":"1/90","unfinished":{"xid":7,"time":9,"commit":"1/F0","rows":3},"unseen":[[5,7]]}"#;
        let position: WalPosition = serde_json::from_str(stored).unwrap();
        assert_eq!(position.lsn, Lsn(0x1_0000_00A0));
        assert_eq!(position.depends_on(), Lsn(0x1_0000_00F1));
        assert_eq!(serde_json::to_string(&position).unwrap(), stored);
    }

    #[test]
    fn a_streamed_transaction_stays_unseen_until_a_view_shows_it() {
        let mut position = WalPosition::new("1".into(), 1, Lsn(0));
        [10, 11, 12, 20].into_iter().for_each(|xid| position.unseen.push(xid));
        position.unseen.forget_seen(&"11:15:11".parse().unwrap());
        assert_eq!(position.unseen.iter().collect::<Vec<_>>(), [11, 20]);
        assert!(!position.is_visible_in(&"11:21:11".parse().unwrap()));
        assert!(!position.is_visible_in(&"20:20:".parse().unwrap()));
        assert!(position.is_visible_in(&"13:21:13,19".parse().unwrap()));
    }

    #[test]
    fn ids_widen_across_a_wraparound() {
        let view: View = format!("1:{}:", (3_u64 << 32) + 5).parse().unwrap();
        assert_eq!(view.widen(u32::MAX), (3 << 32) - 1);
        assert_eq!(view.widen(9), (3 << 32) + 9);
    }

    #[test]
    fn a_view_knows_whether_anything_ended_since_another() {
        let view = |text: &str| text.parse::<View>().unwrap();
        assert!(view("5:9:5,7").adds_nothing_to(&view("5:7:5"), Some(8)));
        assert!(!view("5:9:5").adds_nothing_to(&view("5:7:5"), Some(8)));
        assert!(!view("7:7:").adds_nothing_to(&view("5:7:5"), None));
    }
}
