use prost::Message as _;

use super::decoderbufs::{Code, Datum, Declaration, Field, Row};
use super::*;
use crate::model::{Kind, SourceType, TableName};

const RELATION: &[u8] =
    b"R\0\0\0\x07public\0t\0d\0\x02\x01id\0\0\0\0\x17\xff\xff\xff\xff\0note\0\0\0\0\x19\xff\xff\xff\xff";
/// The key changes from 1 to 2, and the note stays in its TOAST table.
const UPDATE: &[u8] = b"U\0\0\0\x07K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x012u";
const JSON: &[u8] = br#"{"action":"I","schema":"public","table":"t","columns":[{"name":"id","type":"numeric(5,2)","typeoid":23,"value":1,"optional":false},{"name":"note","type":"text","typeoid":25,"value":"a\n","optional":true}]}"#;

fn protobuf() -> Vec<u8> {
    let field = |name: &'static str, datum| Field { name: Some(name.into()), type_oid: Some(23), datum: Some(datum) };
    let row = Row {
        table: Some("public.t".into()),
        operation: Some(Code::Insert.into()),
        new: vec![field("id", Datum::Int32(1)), field("note", Datum::Text("a".into()))],
        declarations: vec![Declaration { type_name: "numeric(5,2)".into(), nullable: false }],
        ..Row::default()
    };
    row.encode_to_vec()
}

/// Decodes a message, and any rows in it as those of `t (id int NOT NULL, note text)`.
fn rows_of(plugin: Plugin, payload: &[u8]) -> Result<String> {
    let column = |name: &str, kind, nullable| Column {
        name: name.into(),
        kind,
        nullable,
        default: None,
        generated: false,
        source_type: SourceType::default(),
        comment: None,
    };
    let columns = vec![column("id", Kind::Int32, false), column("note", Kind::Text, true)];
    let table = Table { name: TableName::new("public", "t"), columns, key: vec![0], identity: vec![0] };
    let mut rows = Rows::default();
    let mut writer = RowWriter { rows: &mut rows, table: &table, contradicted: false };
    match decode(plugin, Bytes::copy_from_slice(payload))? {
        Message::Change(change) => change.write(&mut writer).map(drop)?,
        Message::NamedChange(row) => {
            let name = decoderbufs::table_name(row.table())?;
            let layout = Layout { oid: None, name, identity: None, columns: row.columns(), partial: false };
            row.write(&mut writer, &layout, false).map(drop)?;
        }
        _ => {}
    }
    Ok(format!("{:?}", rows.iter().collect::<Vec<_>>()))
}

#[test]
fn a_value_that_is_not_logged_differs_from_one_that_is_unchanged() {
    assert_eq!(rows_of(Plugin::Pgoutput, UPDATE).unwrap(), "[[Int(1), Absent], [Int(2), Unchanged]]");
}

#[test]
fn an_unknown_message_or_another_column_count_is_an_error_and_a_stray_abort_is_not() {
    assert!(rows_of(Plugin::Pgoutput, b"S\0\0\0\x09\x01").is_err());
    assert!(rows_of(Plugin::Pgoutput, b"I\0\0\0\x07N\0\x01t\0\0\0\x011").is_err());
    assert!(matches!(decode(Plugin::Pgoutput, Bytes::from_static(b"A\0\0\0\x09\0\0\0\x0a")), Ok(Message::Nothing)));
}

#[test]
fn damaged_messages_are_decoded_or_refused_without_a_panic() {
    let samples: [(Plugin, &[u8]); 7] = [
        (Plugin::Pgoutput, RELATION),
        (Plugin::Pgoutput, UPDATE),
        (Plugin::Pgoutput, b"B\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x02\0\0\0\x03"),
        (Plugin::Pgoutput, b"T\0\0\0\x01\0\0\0\0\x07"),
        (Plugin::Pgoutput, b"M\x01\0\0\0\0\0\0\0\x01p\0\0\0\0\x02hi"),
        (Plugin::Decoderbufs, &protobuf()),
        (Plugin::Wal2json, JSON),
    ];
    let mut random = fastrand::Rng::with_seed(2);
    for (plugin, sample) in samples {
        rows_of(plugin, sample).unwrap();
        for _ in 0..3000 {
            let mut bytes = sample.to_vec();
            for _ in 0..random.usize(1..4) {
                bytes[random.usize(..sample.len())] = [0, 0x7f, 0xff, random.u8(..)][random.usize(..4)];
            }
            bytes.truncate(random.usize(..2 * sample.len()));
            rows_of(plugin, &bytes).ok();
            Frame::decode([b"w", &bytes[..]].concat().into()).ok();
        }
    }
}
