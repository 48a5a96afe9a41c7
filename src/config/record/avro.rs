//! The options of Confluent's AvroConverter, and of the schema registry behind it.

use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{ReplaceNull, simple_name};
use crate::config::Options;
use crate::config::client::ClientSettings;

#[derive(Clone, Copy, Debug)]
pub enum SubjectNaming {
    Topic,
    Record,
    TopicRecord,
}

#[derive(Debug)]
pub struct AvroSettings {
    pub is_key: bool,
    pub naming: SubjectNaming,
    pub connect_properties: bool,
    pub scrub_names: bool,
    pub replace_null: ReplaceNull,
    pub registry: RegistrySettings,
}

#[derive(Clone, Debug)]
pub struct RegistrySettings {
    /// The converter's option, which starts the names of these.
    pub converter: String,
    /// Servers of one registry. None has a user or a password in it.
    pub urls: Vec<Url>,
    pub login: Option<(String, SecretString)>,
    /// Only the TLS fields are set.
    pub tls: ClientSettings,
    /// Whether a schema that the subject lacks is added to it.
    pub registers: bool,
    pub normalizes: bool,
}

impl AvroSettings {
    pub(super) fn read(options: &mut Options, converter: &str) -> Self {
        let name = |rest: &str| format!("{converter}.{rest}");
        let is_key = converter.starts_with("key.");
        refuse_unsupported(options, converter);
        let ignore_default = name("ignore.default.for.nullables");
        let keeps_null = options.flag(&ignore_default, true, "Keeps the NULL of a column that has a default.");
        Self {
            is_key,
            naming: read_naming(options, converter, is_key),
            connect_properties: options.flag(&name("connect.meta.data"), true, "Adds the `connect.*` properties."),
            scrub_names: options.flag(&name("scrub.invalid.names"), false, "Rewrites the names that Avro cannot have."),
            replace_null: ReplaceNull::given(options.peek(&ignore_default).map(|_| !keeps_null)),
            registry: RegistrySettings::read(options, converter),
        }
    }
}

impl RegistrySettings {
    fn read(options: &mut Options, converter: &str) -> Self {
        let name = |rest: &str| format!("{converter}.{rest}");
        let option = name("schema.registry.url");
        let given = options.required(&option, "The schema registry's URL, or those of its servers between commas.");
        let mut urls = Vec::new();
        let mut in_url = None;
        for text in given.split(',').map(str::trim).filter(|text| !text.is_empty()) {
            let Some(mut url) = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
                // It is not quoted, since it may hold a password.
                options.fault(&option, "is not an HTTP URL; write it like http://registry:8081");
                continue;
            };
            if !url.username().is_empty() {
                let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
                let password = SecretString::from(decode(url.password().unwrap_or_default()));
                in_url = Some((decode(url.username()), password));
            }
            let _ = (url.set_password(None), url.set_username(""));
            urls.push(url);
        }
        if urls.is_empty() && given.starts_with(',') {
            options.fault(&option, "names no server; write it like http://registry:8081");
        }
        Self {
            converter: converter.into(),
            urls,
            login: read_login(options, converter, in_url),
            tls: ClientSettings::read_tls(options, &name("schema.registry.")),
            registers: options.flag(&name("auto.register.schemas"), true, "Adds new schemas to their subjects."),
            normalizes: options.flag(&name("normalize.schemas"), false, "Has the registry normalize schemas."),
        }
    }
}

type Login = Option<(String, SecretString)>;

fn read_login(options: &mut Options, converter: &str, in_url: Login) -> Login {
    let source = format!("{converter}.basic.auth.credentials.source");
    let uses_user_info = options.choice(&source, "URL", &[("URL", false), ("USER_INFO", true)], "Where the login is.");
    let [option, older] = ["", "schema.registry."].map(|part| format!("{converter}.{part}basic.auth.user.info"));
    let [given, given_older] = [&option, &older].map(|name| options.secret(name, "The login, as `user:password`."));
    let given = given.or(given_older);
    if !uses_user_info {
        if given.is_some() {
            options.warn(&option, format!("has no effect without {source}=USER_INFO"));
        }
        return in_url;
    }
    let parts = given.as_ref().and_then(|given| given.expose_secret().trim().split_once(':'));
    if parts.is_none() {
        options.fault(&option, "must be `user:password`, since the source of the login is USER_INFO");
    }
    parts.map(|(user, password)| (user.into(), password.into()))
}

fn read_naming(options: &mut Options, converter: &str, is_key: bool) -> SubjectNaming {
    let option = format!("{converter}.{}.subject.name.strategy", if is_key { "key" } else { "value" });
    let class = options.text(&option, "TopicNameStrategy", "What a subject is named after.");
    match simple_name(&class) {
        "TopicNameStrategy" => SubjectNaming::Topic,
        "RecordNameStrategy" => SubjectNaming::Record,
        "TopicRecordNameStrategy" => SubjectNaming::TopicRecord,
        _ => {
            let known = "TopicNameStrategy, RecordNameStrategy or TopicRecordNameStrategy";
            options.fault(&option, format!("`{class}` is not supported; use {known}"));
            SubjectNaming::Topic
        }
    }
}

fn refuse_unsupported(options: &mut Options, converter: &str) {
    const OWN_SCHEMA: &str = "A record is always written with its own schema, and that schema's id; remove it.";
    let refused: [(&str, &[&'static str], &'static str); 8] = [
        ("use.latest.version", &["false"], OWN_SCHEMA),
        ("use.latest.with.metadata", &[], OWN_SCHEMA),
        ("use.schema.id", &["-1"], OWN_SCHEMA),
        ("use.schema.guid", &[], OWN_SCHEMA),
        ("discard.type.doc.default", &["false"], "Schemas follow Confluent's present mapping; remove it."),
        ("context.name.strategy", &[], "Put the context in the registry's URL, as /contexts/.NAME."),
        ("bearer.auth.credentials.source", &[], "Use basic authentication, or a client certificate."),
        ("proxy.host", &[], "The registry is reached directly; remove it."),
    ];
    for (rest, harmless, why) in refused {
        options.refuse(&format!("{converter}.{rest}"), harmless, why);
    }
    for rest in ["enhanced.avro.schema.support", "generalized.sum.type.support"] {
        options.inert(&format!("{converter}.{rest}"), "It concerns enums and unions, which no record has.");
    }
    for rest in ["schemas.cache.config", "max.schemas.per.subject"] {
        options.inert(&format!("{converter}.{rest}"), "A schema is registered once for each version of a table.");
    }
}
