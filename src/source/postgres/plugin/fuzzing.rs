//! The plugins' decoders on arbitrary bytes.

use prost::Message as _;

use super::decoderbufs::{Code, Datum, Declaration, Field, Row};
use super::*;
use crate::fuzzing::Target;
use crate::model::{Kind, SourceType, TableName};

const RELATION: &[u8] =
    b"R\0\0\0\x07public\0t\0d\0\x02\x01id\0\0\0\0\x17\xff\xff\xff\xff\0note\0\0\0\0\x19\xff\xff\xff\xff";
/// The key changes from 1 to 2, and the note stays in its TOAST table.
pub(super) const UPDATE: &[u8] = b"U\0\0\0\x07K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x012u";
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
pub(super) fn rows_of(plugin: Plugin, payload: &[u8]) -> Result<String> {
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
    let table =
        Table { name: TableName::new("public", "t"), columns, key: vec![0], identity: vec![0], ancestors: Vec::new() };
    let mut rows = Rows::default();
    let charset = &Charset::default();
    let mut writer = RowWriter { rows: &mut rows, table: &table, charset, unread: &[], contradicted: false };
    match decode(plugin, charset, Bytes::copy_from_slice(payload))? {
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

const PLUGINS: [Plugin; 3] = [Plugin::Pgoutput, Plugin::Decoderbufs, Plugin::Wal2json];

/// A byte that chooses the plugin, and a message.
pub const POSTGRES_PLUGINS: Target = Target {
    accepts: |input| {
        let [plugin, message @ ..] = input else { return false };
        for tag in [b"w", b"k"] {
            Frame::decode([tag, message].concat().into()).ok();
        }
        rows_of(PLUGINS[usize::from(*plugin) % PLUGINS.len()], message).is_ok()
    },
    seeds: || {
        let messages: [(u8, &[u8]); 7] = [
            (0, RELATION),
            (0, UPDATE),
            (0, b"B\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x02\0\0\0\x03"),
            (0, b"T\0\0\0\x01\0\0\0\0\x07"),
            (0, b"M\x01\0\0\0\0\0\0\0\x01p\0\0\0\0\x02hi"),
            (1, &protobuf()),
            (2, JSON),
        ];
        messages.map(|(plugin, message)| [&[plugin], message].concat()).into()
    },
};
