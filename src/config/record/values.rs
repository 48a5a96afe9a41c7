//! The handling modes: which form each kind of value takes.

use std::sync::Arc;

use crate::config::Options;
use crate::model::Engine;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DecimalMode {
    Precise,
    Double,
    String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BinaryMode {
    Bytes,
    Base64,
    Base64UrlSafe,
    Hex,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeMode {
    Adaptive,
    AdaptiveTimeMicroseconds,
    Connect,
    IsoString,
    Microseconds,
    Nanoseconds,
}

/// The form of `BIGINT UNSIGNED`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnsignedMode {
    /// With the option unset: a signed integer, which cannot hold the upper half.
    Checked,
    Wrapping,
    Precise,
}

/// What becomes of the columns whose type has no mapping.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnknownTypes {
    /// With the option unset. A schema registry takes a new field only if it is optional.
    Optional,
    AsDeclared,
    LeftOut,
}

#[derive(Clone, Debug)]
pub struct ValueModes {
    pub decimal: DecimalMode,
    pub binary: BinaryMode,
    pub time: TimeMode,
    pub interval_as_string: bool,
    pub hstore_as_map: bool,
    pub unsigned: UnsignedMode,
    /// Whether the years 0 to 99 stand for 1970 to 2069.
    pub adjust_years: bool,
    pub unknown: UnknownTypes,
    pub money_scale: i32,
    pub placeholder: Arc<[u8]>,
    /// A value that its schema cannot hold stops the run.
    pub stop_on_unfit: bool,
    /// This field and the next show where a default that differs from Debezium's is in force.
    pub is_failure_mode_unset: bool,
    pub is_adjuster_unset: bool,
}

impl ValueModes {
    pub(super) fn read(options: &mut Options, engine: Engine) -> Self {
        const FAILURES: &str = "event.converting.failure.handling.mode";
        const ADJUSTER: &str = "enable.time.adjuster";
        options.section("Values");
        let is_postgres = engine == Engine::Postgres;
        Self {
            decimal: options.choice(
                "decimal.handling.mode",
                "precise",
                &[("precise", DecimalMode::Precise), ("double", DecimalMode::Double), ("string", DecimalMode::String)],
                "The form of decimals and money.",
            ),
            binary: options.choice(
                "binary.handling.mode",
                "bytes",
                &[
                    ("bytes", BinaryMode::Bytes),
                    ("base64", BinaryMode::Base64),
                    ("base64-url-safe", BinaryMode::Base64UrlSafe),
                    ("hex", BinaryMode::Hex),
                ],
                "The form of binary columns.",
            ),
            time: read_time_mode(options, is_postgres),
            interval_as_string: options.choice(
                "interval.handling.mode",
                "numeric",
                &[("numeric", false), ("string", true)],
                "PostgreSQL's intervals as microseconds, or as ISO 8601 text.",
            ),
            hstore_as_map: options.choice(
                "hstore.handling.mode",
                "json",
                &[("json", false), ("map", true)],
                "PostgreSQL's `hstore` as JSON text, or as a map.",
            ),
            unsigned: read_unsigned(options),
            adjust_years: options.flag(ADJUSTER, false, "Reads MySQL's years 0 to 99 as 1970 to 2069.")
                && !is_postgres,
            unknown: read_unknown(options),
            money_scale: options.number("money.fraction.digits", 2, 0..=20, "The scale of PostgreSQL's `money`."),
            placeholder: read_placeholder(options).into(),
            is_failure_mode_unset: options.peek(FAILURES).is_none(),
            is_adjuster_unset: options.peek(ADJUSTER).is_none(),
            stop_on_unfit: options.choice(
                FAILURES,
                "fail",
                &[("warn", false), ("skip", false), ("fail", true)],
                "`fail` stops at a value that its schema cannot hold. The others publish a wrong value, but stop at a key.",
            ),
        }
    }
}

fn read_unsigned(options: &mut Options) -> UnsignedMode {
    const NAME: &str = "bigint.unsigned.handling.mode";
    let mode = options.choice(
        NAME,
        "long",
        &[("long", UnsignedMode::Wrapping), ("precise", UnsignedMode::Precise)],
        "MySQL's `BIGINT UNSIGNED` as a signed integer, or as a decimal. A large value wraps only if `long` is set.",
    );
    if options.peek(NAME).is_some() { mode } else { UnsignedMode::Checked }
}

fn read_unknown(options: &mut Options) -> UnknownTypes {
    const NAME: &str = "include.unknown.datatypes";
    let doc = "Publishes columns of types that have no mapping, as the bytes of their text. \
               Their fields are all optional unless `true` is set.";
    match (options.flag(NAME, true, doc), options.peek(NAME)) {
        (_, None) => UnknownTypes::Optional,
        (true, _) => UnknownTypes::AsDeclared,
        (false, _) => UnknownTypes::LeftOut,
    }
}

fn read_time_mode(options: &mut Options, is_postgres: bool) -> TimeMode {
    let modes = [
        ("adaptive", TimeMode::Adaptive),
        ("adaptive_time_microseconds", TimeMode::AdaptiveTimeMicroseconds),
        ("connect", TimeMode::Connect),
        ("isostring", TimeMode::IsoString),
        ("microseconds", TimeMode::Microseconds),
        ("nanoseconds", TimeMode::Nanoseconds),
    ];
    // `adaptive` cannot hold MySQL's TIME, so Debezium refuses it there too.
    let modes = &modes[usize::from(!is_postgres)..];
    options.choice("time.precision.mode", modes[0].0, modes, "The form of dates, times and timestamps.")
}

fn read_placeholder(options: &mut Options) -> Vec<u8> {
    const NAME: &str = "unavailable.value.placeholder";
    let given = options.text_or_empty(
        NAME,
        "__debezium_unavailable_value",
        "What stands for an unchanged TOAST value: text, or bytes after `hex:`.",
    );
    match given.strip_prefix("hex:").map(hex::decode) {
        None => given.into(),
        Some(Ok(bytes)) => bytes,
        Some(Err(_)) => {
            options.fault(NAME, "is not hexadecimal after `hex:`; give two digits for each byte");
            Vec::new()
        }
    }
}
