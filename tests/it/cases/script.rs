//! A case's files: SQL with `-- @` directions, and the records expected of it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub struct Case {
    pub server: String,
    pub steps: Vec<Step>,
    pub recording: Vec<String>,
}

pub enum Step {
    Sql(String),
    Session(String),
    Set(String, String),
    Start,
    Stop,
    Sync,
    Snapshot(usize),
    Await(usize, String),
}

/// The SQL files of a folder, by the name of their test.
pub fn names(folder: &str) -> BTreeMap<String, PathBuf> {
    let mut names = BTreeMap::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(folder)).unwrap() {
        let file = entry.unwrap().path();
        if let Some(stem) = file.file_name().unwrap().to_str().unwrap().strip_suffix(".sql") {
            let twin = names.insert(stem.replace(['-', '.'], "_"), file);
            assert_eq!(twin, None, "two cases would have the same test name");
        }
    }
    names
}

impl Case {
    pub fn read(folder: &str, name: &str) -> Case {
        let file = names(folder).remove(name).expect("no case file has this test's name");
        let recording = fs::read_to_string(file.with_extension("jsonl")).expect("the case has no recording");
        assert!(!recording.is_empty(), "an empty recording checks nothing");
        let mut case = Case {
            server: if folder == "postgres" { "postgres-17" } else { "mysql-8.4" }.to_owned(),
            steps: Vec::new(),
            recording: recording.lines().map(str::to_owned).collect(),
        };
        for line in fs::read_to_string(file).unwrap().split_inclusive('\n') {
            match (line.strip_prefix("-- @"), case.steps.last_mut()) {
                (Some(direction), _) => case.direct(direction.trim_end_matches(['\r', '\n'])),
                (None, Some(Step::Sql(text))) => text.push_str(line),
                (None, _) => case.steps.push(Step::Sql(line.to_owned())),
            }
        }
        case
    }

    fn direct(&mut self, direction: &str) {
        let (verb, argument) = direction.split_once(' ').unwrap_or((direction, ""));
        self.steps.push(match verb {
            "about" => return,
            "server" => return self.server = argument.to_owned(),
            "session" => Step::Session(argument.to_owned()),
            "set" => {
                let (key, value) = argument.split_once('=').expect("@set takes key=value");
                Step::Set(key.to_owned(), value.to_owned())
            }
            "start" => Step::Start,
            "stop" => Step::Stop,
            "sync" => Step::Sync,
            "snapshot" => Step::Snapshot(argument.parse().expect("@snapshot takes a count")),
            "await" => {
                let (count, text) = argument.split_once(' ').expect("@await takes a count and a text");
                Step::Await(count.parse().expect("@await takes a count"), text.to_owned())
            }
            _ => panic!("unknown direction @{verb}"),
        });
    }
}
