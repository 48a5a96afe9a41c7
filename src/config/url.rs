//! A database URL as the options that it stands for.
//!
//! No fault quotes the URL: where it is malformed, any part of it may be the password.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::Environment;
use super::options::Values;

const ESCAPES: &str = "write `@`, `/`, `?`, `#` and `%` in a name or password as %40, %2F, %3F, %23 and %25";

struct Dialect {
    /// The query parameters, in lower case, with the option for each; none for those without effect here.
    parameters: &'static [(&'static str, Option<&'static str>)],
    /// The variables that the database's own client falls back on.
    variables: &'static [(&'static str, &'static str)],
}

const POSTGRES: Dialect = Dialect {
    parameters: &[
        ("host", Some("database.hostname")),
        ("port", Some("database.port")),
        ("user", Some("database.user")),
        ("password", Some("database.password")),
        ("dbname", Some("database.dbname")),
        ("sslmode", Some("database.sslmode")),
        ("sslcert", Some("database.sslcert")),
        ("sslkey", Some("database.sslkey")),
        ("sslpassword", Some("database.sslpassword")),
        ("sslrootcert", Some("database.sslrootcert")),
        ("application_name", None),
        ("client_encoding", None),
        ("connect_timeout", None),
    ],
    variables: &[
        ("PGHOST", "database.hostname"),
        ("PGPORT", "database.port"),
        ("PGUSER", "database.user"),
        ("PGPASSWORD", "database.password"),
        ("PGDATABASE", "database.dbname"),
        ("PGSSLMODE", "database.sslmode"),
        ("PGSSLCERT", "database.sslcert"),
        ("PGSSLKEY", "database.sslkey"),
        ("PGSSLROOTCERT", "database.sslrootcert"),
        ("USER", "database.user"),
    ],
};

const MYSQL: Dialect = Dialect {
    parameters: &[
        ("user", Some("database.user")),
        ("password", Some("database.password")),
        ("ssl-mode", Some("database.ssl.mode")),
        ("sslmode", Some("database.ssl.mode")),
        ("ssl-ca", Some("database.ssl.truststore")),
        ("charset", None),
    ],
    variables: &[
        ("MYSQL_HOST", "database.hostname"),
        ("MYSQL_TCP_PORT", "database.port"),
        ("MYSQL_PWD", "database.password"),
        ("USER", "database.user"),
    ],
};

pub fn read(text: &str, environment: Environment) -> Result<Values, String> {
    let text = text.trim();
    let url = Url::parse(text.strip_prefix("jdbc:").unwrap_or(text))
        .map_err(|error| format!("{error}; the form is postgres://user:password@host:port/database, and {ESCAPES}"))?;
    let (class, dialect) = match url.scheme() {
        "postgres" | "postgresql" => ("PostgresConnector", POSTGRES),
        "mysql" => ("MySqlConnector", MYSQL),
        "mariadb" => ("MariaDbConnector", MYSQL),
        _ => return Err("its scheme is not known; use postgres://, mysql:// or mariadb://".into()),
    };
    let query = url.query().unwrap_or_default();
    if url.fragment().is_some() || url.path().contains('@') || query.contains('@') {
        return Err(format!("it is not clear where the password ends; {ESCAPES}"));
    }
    let host = match url.host() {
        Some(Host::Ipv6(address)) => address.to_string(),
        _ => decode(url.host_str().unwrap_or_default())?,
    };
    let database = decode(url.path().trim_matches('/'))?;
    let is_postgres = class == "PostgresConnector";

    let mut values = Values::new();
    // The last to set an option wins.
    let mut set = |name: &str, value: String| {
        if !value.is_empty() {
            values.insert(name.into(), value);
        }
    };
    set("connector.class", class.into());
    set("database.hostname", "localhost".into());
    for (variable, name) in dialect.variables.iter().rev() {
        set(name, environment(variable).unwrap_or_default());
    }
    set("database.hostname", host);
    set("database.port", url.port().map(|port| port.to_string()).unwrap_or_default());
    set("database.user", decode(url.username())?);
    set("database.password", decode(url.password().unwrap_or_default())?);
    if is_postgres {
        set("plugin.name", "pgoutput".into());
        set("database.dbname", database.clone());
    } else {
        set("database.include.list", fancy_regex::escape(&database).replace(',', "\\,"));
    }
    for (index, parameter) in query.split('&').enumerate().filter(|(_, parameter)| !parameter.is_empty()) {
        let (name, value) = parameter.split_once('=').unwrap_or_default();
        let (name, value) = (decode(name)?, decode(value)?);
        match dialect.parameters.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name)) {
            Some((_, Some(option))) => set(option, value),
            Some((_, None)) => {}
            None if name.contains('.') => set(&name, value),
            None => {
                let known: Vec<_> = dialect.parameters.iter().map(|(name, _)| *name).collect();
                return Err(format!(
                    "parameter {} is not known; use {} or an option's name",
                    index + 1,
                    known.join(", ")
                ));
            }
        }
    }

    if let Some(user) = values.get("database.user").filter(|_| is_postgres).cloned() {
        values.entry("database.dbname".into()).or_insert(user);
    }
    // As MySQL's client has it: naming an authority asks for the check.
    if values.contains_key("database.ssl.truststore") {
        values.entry("database.ssl.mode".into()).or_insert_with(|| "verify_ca".into());
    }
    let prefix = match values.get("database.dbname").unwrap_or(&database).as_str() {
        "" => url.scheme().into(),
        name => name.replace(|character| !super::connector::fits_topic(character), "_"),
    };
    values.entry("topic.prefix".into()).or_insert(prefix);
    Ok(values)
}

/// Unlike in a web form, `+` stays itself.
fn decode(part: &str) -> Result<String, String> {
    let decoded = percent_decode_str(part).decode_utf8();
    decoded.map(Cow::into_owned).map_err(|_| format!("it has a percent escape that is not UTF-8; {ESCAPES}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_gives(url: &str, variables: &[(&str, &str)], expected: &[(&str, &str)]) {
        let variable =
            |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into());
        let values = read(url, &variable).unwrap();
        for (name, value) in expected {
            assert_eq!(values.get(*name).map_or("", String::as_str), *value, "{name}");
        }
    }

    #[test]
    fn each_part_is_unescaped_and_wins_over_the_environment() {
        assert_gives(
            "PostgreSQL://a%40b:p%2F+%23%25@[::1]:6432/my%20shop?sslMode=require&application_name=x&slot.name=s+1",
            &[("PGPASSWORD", "other"), ("PGSSLMODE", "disable"), ("PGHOST", "other")],
            &[
                ("database.user", "a@b"),
                ("database.password", "p/+#%"),
                ("database.hostname", "::1"),
                ("database.port", "6432"),
                ("database.dbname", "my shop"),
                ("database.sslmode", "require"),
                ("slot.name", "s+1"),
                ("plugin.name", "pgoutput"),
                ("topic.prefix", "my_shop"),
            ],
        );
    }

    #[test]
    fn missing_parts_come_from_the_variables_of_the_databases_client() {
        let variables = [("USER", "me"), ("PGUSER", "app"), ("PGPASSWORD", "pg"), ("MYSQL_PWD", "my")];
        assert_gives(
            "postgres://",
            &variables,
            &[("database.hostname", "localhost"), ("database.dbname", "app"), ("database.password", "pg")],
        );
        assert_gives(
            "mariadb://db",
            &variables,
            &[
                ("connector.class", "MariaDbConnector"),
                ("database.user", "me"),
                ("database.password", "my"),
                ("topic.prefix", "mariadb"),
            ],
        );
    }

    #[test]
    fn a_mysql_database_is_matched_by_its_name_and_not_as_a_pattern() {
        let values = read("jdbc:mysql://app@db/a.b$(1),c?ssl-mode=REQUIRED", &|_| None).unwrap();
        let patterns = crate::config::Patterns::parse(&values["database.include.list"]).unwrap();
        assert!(patterns.matches("a.b$(1),c") && !patterns.matches("axb$(1),c") && !patterns.matches("c"));
        assert_eq!(values["database.ssl.mode"], "REQUIRED");
    }

    #[test]
    fn a_mysql_authority_turns_verification_on() {
        assert_gives("mysql://db?ssl-ca=ca.pem", &[], &[("database.ssl.mode", "verify_ca")]);
    }

    #[test]
    fn a_malformed_url_is_refused_without_a_piece_of_its_password() {
        for (url, cause) in [
            ("postgres://app:hunter/2@db/shop", "invalid port"),
            ("postgres://app:12/hunter@db/shop", "where the password ends"),
            ("postgres://app:12?hunter@db/shop", "where the password ends"),
            ("postgres://app:1@2#hunter@db/shop", "where the password ends"),
            ("postgres://app:hunter%ff@db/shop", "not UTF-8"),
            ("postgres://db/shop?password=1&hunter=2", "parameter 2 is not known"),
            ("oracle://app:hunter@db/shop", "scheme"),
        ] {
            let fault = read(url, &|_| None).unwrap_err();
            assert!(fault.contains(cause) && !fault.contains("hunter"), "{url}: {fault}");
        }
    }
}
