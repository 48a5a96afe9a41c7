//! Global transaction ids, and sets of them, in the spellings of MySQL and MariaDB.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::client::mysql::cursor::{Cursor, Decoded, Malformed, utf8};
use crate::model::{Error, Result};

/// A server UUID and an optional tag, within which MySQL numbers transactions. The untagged sorts first, as the text form needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    pub uuid: Uuid,
    pub tag: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gtid {
    Mysql { series: Series, number: u64 },
    Mariadb { domain: u32, server: u32, sequence: u64 },
}

impl Gtid {
    /// What `gtid.source.includes` is matched against.
    pub fn source(&self) -> String {
        match self {
            Self::Mysql { series, .. } => series.uuid.to_string(),
            Self::Mariadb { domain, server, .. } => format!("{domain}-{server}"),
        }
    }

    /// The text form, without the formatting machinery, since each transaction needs it.
    pub fn text(&self) -> String {
        let Self::Mysql { series, number } = self else { return self.to_string() };
        let mut text = String::with_capacity(56);
        text.push_str(series.uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()));
        for part in series.tag.as_deref().into_iter().chain([itoa::Buffer::new().format(*number)]) {
            text.push(':');
            text.push_str(part);
        }
        text
    }
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mysql { .. } => f.write_str(&self.text()),
            Self::Mariadb { domain, server, sequence } => write!(f, "{domain}-{server}-{sequence}"),
        }
    }
}

/// The greatest number that MySQL gives a transaction.
pub const MAX_NUMBER: u64 = i64::MAX as u64 - 1;

/// MySQL's transactions as intervals, or MariaDB's as the last of each replication domain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GtidSet {
    /// Inclusive and in order; no two touch, and no list is empty.
    intervals: BTreeMap<Series, Vec<(u64, u64)>>,
    /// The server and the sequence number.
    domains: BTreeMap<u32, (u32, u64)>,
}

impl GtidSet {
    pub fn is_empty(&self) -> bool {
        self.intervals.is_empty() && self.domains.is_empty()
    }

    /// Whether it holds one transaction, and that has the number 1.
    pub fn is_only_the_first(&self) -> bool {
        let domains = self.domains.values().map(|&(_, sequence)| (1, sequence));
        self.intervals.values().flatten().copied().chain(domains).eq([(1, 1)])
    }

    pub fn insert(&mut self, gtid: &Gtid) {
        match gtid {
            Gtid::Mysql { series, number } => self.insert_interval(series, *number, *number),
            Gtid::Mariadb { domain, server, sequence } => drop(self.domains.insert(*domain, (*server, *sequence))),
        }
    }

    fn insert_interval(&mut self, series: &Series, first: u64, last: u64) {
        let Some(intervals) = self.intervals.get_mut(series) else {
            self.intervals.insert(series.clone(), vec![(first, last)]);
            return;
        };
        let from = intervals.partition_point(|&(_, end)| end.saturating_add(1) < first);
        let to = intervals.partition_point(|&(start, _)| start <= last.saturating_add(1));
        if from == to {
            intervals.insert(from, (first, last));
        } else {
            intervals[from] = (first.min(intervals[from].0), last.max(intervals[to - 1].1));
            intervals.drain(from + 1..to);
        }
    }

    pub fn extend(&mut self, other: &Self) {
        for (series, intervals) in &other.intervals {
            intervals.iter().for_each(|&(first, last)| self.insert_interval(series, first, last));
        }
        self.domains.extend(other.without(self).domains);
    }

    /// The transactions of this set that `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        let mut rest = Self::default();
        for (series, intervals) in &self.intervals {
            let cuts = other.intervals.get(series).map_or(&[][..], Vec::as_slice);
            for &(mut first, last) in intervals {
                let overlapping = &cuts[cuts.partition_point(|&(_, end)| end < first)..];
                for &(start, end) in overlapping.iter().take_while(|&&(start, _)| start <= last) {
                    if first < start {
                        rest.insert_interval(series, first, start - 1);
                    }
                    first = end.saturating_add(1);
                }
                if first <= last {
                    rest.insert_interval(series, first, last);
                }
            }
        }
        let ahead = |(domain, (_, sequence)): &(&u32, &(u32, u64))| {
            other.domains.get(domain).is_none_or(|(_, reached)| reached < sequence)
        };
        rest.domains.extend(self.domains.iter().filter(ahead));
        rest
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.without(self).is_empty()
    }

    /// The transactions of the sources that `keep` accepts, named as by [`Gtid::source`].
    pub fn of_sources(&self, keep: impl Fn(&str) -> bool) -> Self {
        let mut kept = self.clone();
        kept.intervals.retain(|series, _| keep(&series.uuid.to_string()));
        kept.domains.retain(|domain, (server, _)| keep(&format!("{domain}-{server}")));
        kept
    }

    /// The form that MySQL's dump request takes. Servers before 8.3 know only the one without tags.
    pub fn encode(&self) -> Vec<u8> {
        let tagged = self.intervals.keys().any(|series| series.tag.is_some());
        let count = self.intervals.len() as u64;
        let mut out = (if tagged { 1 << 56 | count << 8 | 1 } else { count }).to_le_bytes().to_vec();
        for (series, intervals) in &self.intervals {
            out.extend(series.uuid.as_bytes());
            if tagged {
                let tag = series.tag.as_deref().unwrap_or_default();
                out.push((tag.len() as u8) << 1);
                out.extend(tag.as_bytes());
            }
            out.extend((intervals.len() as u64).to_le_bytes());
            for &(first, last) in intervals {
                out.extend(first.to_le_bytes());
                out.extend(last.saturating_add(1).to_le_bytes());
            }
        }
        out
    }

    /// The inverse of [`GtidSet::encode`], which is also the form of the event at the head of each file.
    pub fn decode(bytes: &[u8]) -> Decoded<Self> {
        const MALFORMED: Malformed = Malformed("a GTID set");
        let mut input = Cursor(bytes);
        let mut set = Self::default();
        let head = input.u64()?;
        let tagged = head >> 56 == 1;
        for _ in 0..if tagged { head << 8 >> 16 } else { head } {
            let mut series = Series { uuid: Uuid::from_bytes(input.array()?), tag: None };
            let tag_length = if tagged { input.u8()? >> 1 } else { 0 };
            if tag_length > 0 {
                series.tag = Some(parse_tag(utf8(input.take(tag_length.into())?)?).ok_or(MALFORMED)?);
            }
            for _ in 0..input.u64()? {
                let first = input.u64()?;
                let last = input.u64()?.saturating_sub(1);
                set.insert_checked(&series, first, last).ok_or(MALFORMED)?;
            }
        }
        Ok(set)
    }

    /// The event at the head of each of MariaDB's files, in which a domain's latest GTID comes last.
    pub fn decode_list(bytes: &[u8]) -> Decoded<Self> {
        let mut input = Cursor(bytes);
        let mut set = Self::default();
        for _ in 0..input.u32()? & 0x0fff_ffff {
            set.insert(&Gtid::Mariadb { domain: input.u32()?, server: input.u32()?, sequence: input.u64()? });
        }
        Ok(set)
    }

    fn insert_checked(&mut self, series: &Series, first: u64, last: u64) -> Option<()> {
        (1 <= first && first <= last && last <= MAX_NUMBER).then(|| self.insert_interval(series, first, last))
    }

    fn parse_item(&mut self, item: &str) -> Option<()> {
        let Some((uuid, parts)) = item.split_once(':') else {
            let mut numbers = item.splitn(3, '-');
            let domain = numbers.next()?.parse().ok()?;
            let server = numbers.next()?.parse().ok()?;
            self.insert(&Gtid::Mariadb { domain, server, sequence: numbers.next()?.parse().ok()? });
            return Some(());
        };
        let mut series = Series { uuid: uuid.trim().parse().ok()?, tag: None };
        for part in parts.split(':').map(str::trim) {
            if let Some(tag) = parse_tag(part) {
                series.tag = Some(tag);
                continue;
            }
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            self.insert_checked(&series, first.parse().ok()?, last.parse().ok()?)?;
        }
        Some(())
    }
}

pub fn parse_tag(text: &str) -> Option<Arc<str>> {
    let valid = text.len() <= 32
        && text.starts_with(|first: char| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    valid.then(|| text.to_ascii_lowercase().into())
}

impl FromStr for GtidSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut set = Self::default();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            set.parse_item(item).ok_or_else(|| Error::undecodable(format_args!("the GTIDs `{item:.200}`")))?;
        }
        Ok(set)
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut previous = None;
        let mut comma = "";
        for (series, intervals) in &self.intervals {
            if previous.replace(series.uuid) != Some(series.uuid) {
                write!(f, "{}{}", std::mem::replace(&mut comma, ","), series.uuid)?;
            }
            if let Some(tag) = &series.tag {
                write!(f, ":{tag}")?;
            }
            for (first, last) in intervals {
                if first == last { write!(f, ":{first}")? } else { write!(f, ":{first}-{last}")? }
            }
        }
        for (domain, (server, sequence)) in &self.domains {
            write!(f, "{}{domain}-{server}-{sequence}", std::mem::replace(&mut comma, ","))?;
        }
        Ok(())
    }
}

impl TryFrom<String> for GtidSet {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<GtidSet> for String {
    fn from(set: GtidSet) -> Self {
        set.to_string()
    }
}

/// A set as text or in its binary form. One that is accepted must read back from both.
#[cfg(any(test, fuzzing))]
pub const GTID_SETS: crate::fuzzing::Target = crate::fuzzing::Target {
    accepts: |input| {
        let Some(set) = String::from_utf8_lossy(input).parse().ok().or(GtidSet::decode(input).ok()) else {
            return false;
        };
        assert_eq!(set.to_string().parse::<GtidSet>().unwrap(), set);
        assert_eq!(GtidSet::decode(&set.encode()).unwrap().intervals, set.intervals);
        assert!(set.covers(&set));
        true
    },
    seeds: || {
        let plain = format!("{}:1-5:9223372036854775806", Uuid::max());
        let texts = [format!("{plain}:t:1-2,0-1-7"), plain];
        texts.into_iter().flat_map(|text| [text.parse::<GtidSet>().unwrap().encode(), text.into()]).collect()
    },
};

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const A: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
    const B: &str = "4f22fa47-71ca-11e1-9e33-c80aa9429562";

    fn set(text: &str) -> GtidSet {
        text.parse().unwrap()
    }

    #[test]
    fn the_servers_spelling_with_tags_and_line_breaks_reads_back() {
        let text = format!("{A}:1-5:7:batch:1-2:other:9,\n{B}:only_tagged:3");
        assert_eq!(set(&text).to_string(), text.replace('\n', ""));
        assert_eq!(GtidSet::decode(&set(&text).encode()), Ok(set(&text)));
        assert_eq!(set("1-2-30,0-1-100").to_string(), "0-1-100,1-2-30");
    }

    #[test]
    fn a_hole_is_not_covered() {
        let read = set(&format!("{A}:1-100:200-300"));
        let executed = set(&format!("{A}:1-150:200-300,{B}:1"));
        assert_eq!(executed.without(&read).to_string(), format!("{A}:101-150,{B}:1"));
        assert!(executed.covers(&read) && !read.covers(&executed));
        assert!(!set(&format!("{A}:1-5")).covers(&set(&format!("{A}:t:1"))));
    }

    #[test]
    fn mariadb_domains_are_compared_one_by_one() {
        assert!(set("0-2-10,1-1-4").covers(&set("0-1-9")));
        assert_eq!(set("0-1-9,1-1-5").without(&set("0-2-10,1-1-4")).to_string(), "1-1-5");
    }

    #[test]
    fn intervals_behave_as_sets_of_numbers() {
        let mut random = fastrand::Rng::with_seed(1);
        let spelled = |numbers: &BTreeSet<u64>| set(&numbers.iter().map(|n| format!("{A}:{n},")).collect::<String>());
        for _ in 0..500 {
            let [(mut left, left_numbers), (right, right_numbers)] = [(); 2].map(|()| {
                let intervals: Vec<_> = (0..random.usize(..6)).map(|_| (random.u64(1..40), random.u64(..6))).collect();
                let text: String =
                    intervals.iter().map(|(first, more)| format!("{A}:{first}-{},", first + more)).collect();
                (set(&text), intervals.iter().flat_map(|&(first, more)| first..=first + more).collect::<BTreeSet<_>>())
            });
            assert_eq!(left.without(&right), spelled(&(&left_numbers - &right_numbers)));
            assert_eq!(left.covers(&right), left_numbers.is_superset(&right_numbers));
            left.extend(&right);
            assert_eq!(left, spelled(&(&left_numbers | &right_numbers)));
        }
    }
}
