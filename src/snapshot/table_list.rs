//! The tables that a signal or a command names, and the limits that keep its patterns from holding the stream up.

use std::time::{Duration, Instant};

use crate::config::{PatternBudget, Patterns};
use crate::model::TableName;

/// Each pattern is compiled while the stream waits. Plain names cost nothing, and are not counted.
pub const MOST_PATTERNS: usize = 1000;
/// For the compiled patterns of all the signals that arrive together.
const PATTERN_MEGABYTES: usize = 256;
/// An ordinary pattern matches a name in microseconds. One that backtracks can hold the stream up for hours.
const SLOW_MATCH: Duration = Duration::from_micros(500);
const MOST_SLOW_MATCHING: Duration = Duration::from_secs(2);

/// Each entry is a table's name, in quotes or not, or a pattern of names.
#[derive(Debug)]
pub struct TableList(Vec<Entry>);

#[derive(Debug)]
struct Entry {
    given: String,
    unquoted: String,
    pattern: Option<Patterns>,
}

impl TableList {
    /// For a command's arguments. It fails where the patterns cost too much.
    pub fn parse(names: &[String]) -> Result<Self, String> {
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        charge_patterns(names.iter().copied(), &mut pattern_budget())?;
        Ok(Self::of(&names))
    }

    /// The names have been through [`charge_patterns`].
    pub(super) fn of(names: &[&str]) -> Self {
        // A name such as `t(1` is no pattern, and still names a table.
        let entry = |name: &str| Entry {
            given: name.into(),
            unquoted: name.replace(['"', '`'], ""),
            pattern: may_be_pattern(name).then(|| Patterns::of([name]).ok()).flatten(),
        };
        Self(names.iter().map(|name| entry(name.trim())).collect())
    }

    pub fn matches(&self, table: &TableName) -> bool {
        self.position(table).is_some()
    }

    /// The place of the first entry that names the table.
    pub fn position(&self, table: &TableName) -> Option<usize> {
        let name = table.to_string();
        self.0.iter().position(|entry| entry.matches(&name))
    }

    pub fn unmatched(&self, tables: &[TableName]) -> Vec<&str> {
        let names: Vec<_> = tables.iter().map(TableName::to_string).collect();
        let unmatched = self.0.iter().filter(|entry| !names.iter().any(|name| entry.matches(name)));
        unmatched.map(|entry| entry.unquoted.as_str()).collect()
    }

    /// Tries its patterns on the names, and adds the time of the slow matches to `spent`.
    pub(super) fn time_matches(&self, names: &[String], spent: &mut Duration) -> Result<(), String> {
        for entry in self.0.iter().filter(|entry| entry.pattern.is_some()) {
            for name in names {
                if *spent > MOST_SLOW_MATCHING {
                    let given = &entry.given;
                    return Err(format!("patterns such as `{given:.80}` take too long to match the tables' names"));
                }
                let began = Instant::now();
                entry.matches(name);
                *spent += Some(began.elapsed()).filter(|time| *time > SLOW_MATCH).unwrap_or_default();
            }
        }
        Ok(())
    }
}

impl Entry {
    fn matches(&self, name: &str) -> bool {
        self.given.eq_ignore_ascii_case(name)
            || self.unquoted.eq_ignore_ascii_case(name)
            || self.pattern.as_ref().is_some_and(|pattern| pattern.matches(name))
    }
}

/// A single dot can only match the one that every table's name has.
fn may_be_pattern(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-\"` ".contains(&byte);
    !name.replacen('.', "", 1).bytes().all(is_plain)
}

/// Takes the patterns among a list's names out of the budget, before any is compiled.
pub fn charge_patterns<'a>(names: impl Iterator<Item = &'a str>, budget: &mut PatternBudget) -> Result<(), String> {
    let patterns: Vec<_> = names.map(str::trim).filter(|name| may_be_pattern(name)).collect();
    let count = patterns.len();
    if count > MOST_PATTERNS {
        return Err(format!("it has {count} patterns of names in one list, and the limit is {MOST_PATTERNS}"));
    }
    budget.spend(patterns)
}

/// For the patterns of the signals that are held at one time.
pub fn pattern_budget() -> PatternBudget {
    PatternBudget::of(PATTERN_MEGABYTES)
}
