//! Debezium Server's option names as Kafka Connect's.

use super::Findings;
use super::options::Values;

const FORMATS: [(&str, &str); 7] = [
    ("json", "org.apache.kafka.connect.json.JsonConverter"),
    ("jsonbytearray", "org.apache.kafka.connect.json.JsonConverter"),
    ("simplestring", "org.apache.kafka.connect.storage.StringConverter"),
    ("binary", "org.apache.kafka.connect.converters.ByteArrayConverter"),
    ("avro", "io.confluent.connect.avro.AvroConverter"),
    ("protobuf", "io.confluent.connect.protobuf.ProtobufConverter"),
    ("cloudevents", "io.debezium.converters.CloudEventsConverter"),
];

/// The first start that fits is replaced.
const STARTS: [(&str, &str); 9] = [
    ("debezium.source.", ""),
    ("debezium.sink.kafka.producer.bootstrap.servers", "bootstrap.servers"),
    ("debezium.sink.kafka.producer.", "producer."),
    ("debezium.sink.type", "sink.type"),
    ("debezium.format.key", "key.converter"),
    ("debezium.format.value", "value.converter"),
    ("debezium.format.header", "header.converter"),
    ("debezium.transforms", "transforms"),
    ("debezium.predicates", "predicates"),
];

pub fn is_server_config(values: &Values) -> bool {
    values.keys().any(|name| name.starts_with("debezium.source."))
}

pub fn translate(values: Values, findings: &mut Findings) -> Values {
    let (mut translated, mut for_both, mut profile) = (Values::new(), Values::new(), Values::new());
    for (name, value) in values {
        // The server runs under Quarkus's profile `prod`, whose options win.
        if let Some(scoped) = name.strip_prefix('%') {
            profile.extend(scoped.strip_prefix("prod.").map(|name| (name.into(), value)));
        } else if let Some(new) = STARTS.iter().find_map(|(old, new)| Some(format!("{new}{}", name.strip_prefix(old)?)))
        {
            let format = FORMATS
                .iter()
                .find(|(format, _)| new.ends_with(".converter") && format.eq_ignore_ascii_case(value.trim()));
            let value = format.map_or(value, |(_, class)| (*class).into());
            if translated.insert(new.clone(), value.clone()).is_some_and(|other| other != value) {
                findings.fault(&name, format!("gives {new} a second, different value; keep one"));
            }
        } else if let Some(rest) = name.strip_prefix("debezium.format.") {
            for_both.extend(["key", "value"].map(|part| (format!("{part}.converter.{rest}"), value.clone())));
        } else if translated.insert(name.clone(), value.clone()).is_some_and(|other| other != value) {
            findings.fault(&name, "has a different value under its `debezium.` name; keep one");
        }
    }
    for_both.extend(translated);
    if !profile.is_empty() {
        for_both.extend(translate(profile, findings));
    }
    // The server needs them spelled out; the bytes are the converter's either way.
    for_both.retain(|name, _| name != "producer.key.serializer" && name != "producer.value.serializer");
    for_both
}
