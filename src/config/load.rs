//! The way from the command line's CONFIG to typed settings.

use std::path::Path;

use super::options::Values;
use super::{Config, Findings, Options, file, providers, renames, server, unknown, url};

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Setting one of these makes a URL's run keep state, as a file's always does.
const ASKS_FOR_STATE: [&str; 3] = ["state.dir", "offset.storage.topic", "exactly.once.source.support"];

/// Reads a file or a URL with `overrides` on top. There is a config exactly when `findings` has no faults.
pub fn load(source: &str, overrides: Values, environment: Environment) -> (Option<Config>, Findings) {
    let mut findings = Findings::default();
    let is_url = source.contains("://");
    let written = if is_url {
        url::read(source, environment).map_err(|fault| ("the URL", fault))
    } else {
        // A connection string or a mistyped URL is not shown.
        let place = if source.contains(['@', '=']) { "the config" } else { source };
        file::read(Path::new(source), &mut findings)
            .map(|values| normalize(values, environment, &mut findings))
            .map_err(|fault| (place, fault))
    };
    let mut values = match written {
        Ok(values) => values,
        Err((place, fault)) => {
            findings.fault(place, fault);
            return (None, findings);
        }
    };
    values.extend(normalize(overrides, environment, &mut findings));

    let setting = |name: &str| values.get(name).map_or("", |value| value.trim()).to_ascii_lowercase();
    let ephemeral = is_url && ASKS_FOR_STATE.iter().all(|name| matches!(setting(name).as_str(), "" | "disabled"));
    let prints = setting("sink.type") == "stdout" || (setting("sink.type") + &setting("bootstrap.servers")).is_empty();
    if ephemeral && prints {
        // Somebody is having a look, and a schema is ten times the size of its row.
        for name in ["key.converter.schemas.enable", "value.converter.schemas.enable"] {
            values.entry(name.into()).or_insert_with(|| "false".into());
        }
    }

    let mut options = Options::new(values);
    options.findings = findings;
    let config = Config::read(&mut options, ephemeral);
    unknown::warn(&mut options);
    (options.findings.faults.is_empty().then_some(config), options.findings)
}

fn normalize(mut values: Values, environment: Environment, findings: &mut Findings) -> Values {
    let expressions = server::is_server_config(&values);
    providers::resolve(&mut values, expressions, environment, findings);
    let values = server::translate(values, findings);
    renames::translate(values, findings)
}
