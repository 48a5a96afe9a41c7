//! The signal file: JSON signals one after another, which are taken out of it once they have been handled.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::IgnoredAny;
use tokio::time::{Interval, MissedTickBehavior};
use tracing::warn;

use crate::model::{Error, Result};

/// A larger file is left as it is, since a part of it could end inside a signal.
const MOST_BYTES: u64 = 2 << 20;

pub struct SignalFile {
    path: PathBuf,
    polls: Interval,
    /// What the last poll left, because it was too large or ended inside a signal.
    unfinished: Vec<u8>,
}

/// The start of the file, as far as it was read.
pub struct FilePrefix {
    path: PathBuf,
    content: Vec<u8>,
}

impl SignalFile {
    pub fn new(path: PathBuf, poll: Duration) -> Self {
        let mut polls = tokio::time::interval(poll);
        polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { path, polls, unfinished: Vec::new() }
    }

    /// It may be cancelled.
    pub async fn next(&mut self) -> FilePrefix {
        loop {
            self.polls.tick().await;
            let mut content = Vec::new();
            // A signal that cannot be taken out of the file would be obeyed again at every start.
            let file = File::options().read(true).write(true).open(&self.path);
            match file.and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut content)) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    warn!("{}", unusable_signal_file(&self.path, &error))
                }
                Err(_) | Ok(0) => {}
                Ok(size) if size as u64 > MOST_BYTES => {
                    if std::mem::replace(&mut self.unfinished, content) != self.unfinished {
                        let path = self.path.display();
                        let limit = MOST_BYTES >> 20;
                        warn!(
                            "the signal file {path} is ignored: it is larger than the limit of {limit} MiB. Shorten it"
                        );
                    }
                }
                // Somebody may be in the middle of writing it.
                Ok(_) if content != self.unfinished && split(&content).any(|(_, is_cut)| is_cut) => {
                    self.unfinished = content
                }
                Ok(_) => return FilePrefix { path: self.path.clone(), content },
            }
        }
    }
}

impl FilePrefix {
    pub fn messages(&self) -> impl Iterator<Item = &[u8]> {
        split(&self.content).map(|(message, _)| message)
    }

    /// Takes these signals out of the file, and leaves what was added meanwhile.
    pub fn remove(self) -> Result<()> {
        let removed = fs::read(&self.path).and_then(|now| match now.strip_prefix(self.content.as_slice()) {
            Some(rest) => fs::write(&self.path, rest),
            None => Ok(()),
        });
        removed.or_else(|error| {
            if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(unusable_signal_file(&self.path, &error)) }
        })
    }
}

pub fn unusable_signal_file(path: &Path, error: &std::io::Error) -> Error {
    Error::fatal(
        format!("cannot use the signal file {}: {error}", path.display()),
        "Make it readable and writable for rowtide, or correct signal.file",
    )
}

/// Each JSON value, or each line where no value starts; with it, whether the content ends before the value does.
fn split(content: &[u8]) -> impl Iterator<Item = (&[u8], bool)> {
    let mut rest = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content);
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
        let (end, is_cut) = match values.next()? {
            Ok(_) => (values.byte_offset(), false),
            Err(error) => (memchr::memchr(b'\n', rest).unwrap_or(rest.len()), error.is_eof()),
        };
        let message;
        (message, rest) = rest.split_at(end);
        Some((message, is_cut))
    })
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn a_file_as_an_editor_saves_it_splits_into_its_signals() {
        let content = "\u{feff}{\"a\": 1}\r\n\r\n{\r\n  \"b\": 2\r\n}\r\n{\"c\" 3}\n{\"d\": 4}{\"e\":";
        let parts: Vec<_> = split(content.as_bytes()).map(|(part, cut)| (str::from_utf8(part).unwrap(), cut)).collect();
        let whole = ["{\"a\": 1}", "{\r\n  \"b\": 2\r\n}", "{\"c\" 3}", "{\"d\": 4}"].map(|part| (part, false));
        assert_eq!(parts, [&whole[..], &[("{\"e\":", true)]].concat());
    }
}
