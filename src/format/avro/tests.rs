use apache_avro::reader::datum::GenericDatumReader;
use serde_json::json;

use super::*;
use crate::config::record::{Converter, RecordSettings};
use crate::config::{Connector, Options};
use crate::format::{Constant, names};

/// For data that has no leaves.
struct Nothing;

impl Input<()> for Nothing {
    fn read<'a>(&'a self, _: &'a (), _: &'a mut Rows) -> Value<'a> {
        Value::Null
    }

    fn is_per_epoch(_: &()) -> bool {
        false
    }

    fn epoch(&self) -> u64 {
        1
    }
}

fn compile(data: &Data<()>, settings: &[(&str, &str)]) -> Result<Avro<()>> {
    let settings = settings.iter().map(|&(name, value)| (format!("value.converter.{name}"), value.into()));
    let mut options = Options::new(settings.chain([("value.converter".into(), "AvroConverter".into())]).collect());
    let connector = Connector::read(&mut options, false);
    let Converter::Avro(avro) = RecordSettings::read(&mut options, &connector).value_converter else { panic!() };
    Avro::compile(&avro, data, "shop.t")
}

fn text(avro: &Avro<()>) -> &str {
    str::from_utf8(&avro.subject.schema).unwrap()
}

fn written(avro: &mut Avro<()>) -> Result<Option<Vec<u8>>> {
    let mut out = Vec::new();
    Ok(avro.write(&Nothing, &mut Rows::default(), &mut out)?.map(|range| out[range].to_vec()))
}

fn decoded(avro: &mut Avro<()>) -> serde_json::Value {
    let schema = apache_avro::Schema::parse_str(text(avro)).unwrap();
    let bytes = written(avro).unwrap().unwrap();
    let mut rest = &bytes[5..];
    let value = GenericDatumReader::builder(&schema).build().unwrap().read_value(&mut rest).unwrap();
    assert!(rest.is_empty());
    value.try_into().unwrap()
}

fn given(schema: Schema, value: Value<'_>) -> Data<()> {
    Data::new(schema, Node::Constant(Constant::new(value)))
}

#[test]
fn schemas_are_spelt_as_confluent_spells_them() {
    let or = |schema: Schema, value| Schema { default: Some(Constant::new(value)), ..schema };
    let price = or(Schema::decimal(2).parameter("connect.decimal.precision", 9), Value::Decimal("-1.00"));
    let pairs =
        Constant::with(|rows| rows.push_array_with(|rows| [7, -8].into_iter().for_each(|n| rows.push(Value::Int(n)))));
    let row = Data::structure([
        ("n", given(or(Type::Int16.optional(), Value::Int(5)), Value::Null)),
        ("price", given(price, Value::Decimal("1.28"))),
        ("day", given(Type::Int32.named(names::DATE).optional(), Value::Int(-1))),
        ("m", Data::new(Type::map(Type::Int32.required(), Type::Int64.required()).required(), Node::Constant(pairs))),
    ]);
    let row = row.named("shop.t.Value", None).optional();
    let bare = Data::structure([("big", given(Type::Int64.required(), Value::Int(i64::MIN)))]);
    let data =
        Data::structure([("before", row.null()), ("after", row), ("bare", bare)]).named("shop.t.Envelope", Some(2));

    let mut avro = compile(&data, &[("ignore.default.for.nullables", "false")]).unwrap();
    let expected = concat!(
        r#"{"type":"record","name":"Envelope","namespace":"shop.t","fields":["#,
        r#"{"name":"before","type":["null",{"type":"record","name":"Value","fields":["#,
        r#"{"name":"n","type":[{"type":"int","connect.default":5,"connect.type":"int16"},"null"],"default":5},"#,
        r#"{"name":"price","type":{"type":"bytes","scale":2,"precision":9,"connect.version":1,"#,
        r#""connect.parameters":{"scale":"2","connect.decimal.precision":"9"},"connect.default":"%","#,
        r#""connect.name":"org.apache.kafka.connect.data.Decimal","logicalType":"decimal"},"default":"%"},"#,
        r#"{"name":"day","type":["null",{"type":"int","connect.version":1,"#,
        r#""connect.name":"org.apache.kafka.connect.data.Date","logicalType":"date"}],"default":null},"#,
        r#"{"name":"m","type":{"type":"array","items":{"type":"record","name":"MapEntry","#,
        r#""namespace":"io.confluent.connect.avro","fields":[{"name":"key","type":"int"},{"name":"value","type":"long"}]}}}"#,
        r#"],"connect.name":"shop.t.Value"}],"default":null},"#,
        r#"{"name":"after","type":["null","Value"],"default":null},"#,
        r#"{"name":"bare","type":{"type":"record","name":"ConnectDefault","namespace":"io.confluent.connect.avro","#,
        r#""fields":[{"name":"big","type":"long"}]}}],"connect.version":2,"connect.name":"shop.t.Envelope"}"#,
    );
    assert_eq!((avro.subject.name.as_str(), text(&avro)), ("shop.t-value", &*expected.replace('%', "\u{9c}")));
    let after = json!({"n": 5, "price": [0, 128], "day": -1, "m": [{"key": 7, "value": -8}]});
    assert_eq!(decoded(&mut avro), json!({"before": null, "after": after, "bare": {"big": i64::MIN}}));

    let settings = [
        ("connect.meta.data", "false"),
        ("value.subject.name.strategy", "io.confluent.kafka.serializers.subject.TopicRecordNameStrategy"),
    ];
    let mut avro = compile(&data, &settings).unwrap();
    assert_eq!(avro.subject.name, "shop.t-shop.t.Envelope");
    assert!(!text(&avro).contains("\"connect."));
    assert_eq!(decoded(&mut avro)["after"]["n"], json!(null));
}

#[test]
fn a_null_has_no_bytes_and_bare_bytes_have_no_length() {
    let bytes = |schema, value| {
        let mut avro = compile(&given(schema, value), &[]).unwrap();
        avro.subject.id.set(258).unwrap();
        written(&mut avro).unwrap()
    };
    assert_eq!(bytes(Type::String.optional(), Value::Null), None);
    assert_eq!(bytes(Type::String.required(), Value::Text("a")).unwrap(), b"\0\0\0\x01\x02\x02a");
    assert_eq!(bytes(Type::Bytes.required(), Value::Bytes(b"a")).unwrap(), b"\0\0\0\x01\x02a");
    assert_eq!(bytes(Type::Bytes.optional(), Value::Bytes(b"a")).unwrap(), b"\0\0\0\x01\x02\x02\x02a");
}

#[test]
fn what_avro_cannot_have_is_named() {
    let row = Data::structure([("1 é", Data::new(Type::Int32.required(), Node::Leaf(())))]);
    let data = Data::structure([("after", row)]);
    let error = compile(&data, &[]).err().unwrap().to_string();
    assert!(error.contains("field named `1 é`") && error.contains("field.name.adjustment.mode=avro"), "{error}");

    let mut avro = compile(&data, &[("scrub.invalid.names", "true")]).unwrap();
    assert!(text(&avro).contains(r#""name":"x1__C3_A9""#), "{}", text(&avro));
    assert!(written(&mut avro).unwrap_err().cause.contains("`after.1 é`"));
}
