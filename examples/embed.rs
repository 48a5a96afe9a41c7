//! Appends a database's changes to a file, one line each, until Enter is pressed. The next run goes on from there.
//!
//! ```sh
//! cargo run --example embed -- postgres://app@localhost/shop state changes.tsv
//! ```

use std::error::Error;
use std::fs::File;
use std::io::{BufWriter, Write, stdin};

use rowtide::Connector;

pub fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [config, state, file] = &arguments[..] else { return Err("usage: embed CONFIG STATE_DIR FILE".into()) };
    let connector = Connector::load(config, &[("state.dir", state)])?;

    let stop = connector.stopper();
    std::thread::spawn(move || {
        // A service has no input, and runs on.
        if stdin().read_line(&mut String::new()).is_ok_and(|length| length > 0) {
            stop();
        }
    });
    Ok(append(connector, &File::options().create(true).append(true).open(file)?)?)
}

pub fn append(connector: Connector, file: &File) -> Result<(), rowtide::Error> {
    let mut lines = BufWriter::new(file);
    connector.run(|records| {
        for record in records {
            let [key, value] =
                [record.key(), record.value()].map(|json| String::from_utf8_lossy(json.unwrap_or(b"null")));
            writeln!(lines, "{}\t{key}\t{value}", record.topic())?;
        }
        // Returning lets the database forget these changes, so they must be on the disk first.
        lines.flush()?;
        Ok(file.sync_data()?)
    })
}
