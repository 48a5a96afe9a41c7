//! Both kinds of sink hide the same.

use serde_json::json;

use super::*;
use crate::config::Config;
use crate::config::sink::RowRules;
use crate::model::{Action, Edits};
use crate::record::RowProjector;

#[test]
fn a_record_and_a_row_hide_the_same_columns_under_an_ancestors_name_too() {
    let settings = [
        ("column.exclude.list", "public.parent.excluded"),
        ("column.mask.with.3.chars", "public.parent.starred,public.child.number"),
        ("column.mask.hash.v2.MD5.with.salt.a", "public.child.hashed"),
        ("column.truncate.to.2.chars", "public.child.cut"),
        ("column.publish.as.text", "public.child.number"),
    ];
    let texts = ["excluded", "starred", "hashed", "cut"].map(|name| column(name, Kind::Text));
    let mut child = table("child", texts.into_iter().chain([column("number", Kind::Int32)]));
    Arc::make_mut(&mut child).ancestors.push(TableName::new("public", "parent"));
    let secret = Value::Text("bc");
    let mut batch = batch(postgres_origin(1));
    change(&mut batch, &child, &[], &[Value::Int(1), secret, secret, secret, Value::Text("abcd"), Value::Int(7)]);
    let md5_of_abc = "900150983cd24fb0d6963f7d28e17f72";
    let expected = json!({"id": 1, "starred": "***", "hashed": md5_of_abc, "cut": "ab", "number": "***"});

    assert_eq!(encode(&mut encoder(&settings), &batch).unwrap()[0].json()["after"], expected);

    let mut edits = Edits::default();
    let config = Config::read(&mut options(&settings), false);
    RowProjector::new(&config, RowRules::default()).edit(&batch, &mut edits).unwrap();
    let Action::Insert(row) = edits.list[0].action else { panic!("not an insert") };
    let cells = edits.list[0].table.columns.iter().zip(edits.rows.row(row).iter()).map(|(column, value)| match value {
        Value::Int(number) => (column.name.clone(), json!(number)),
        Value::Text(text) => (column.name.clone(), json!(text)),
        other => panic!("{other:?}"),
    });
    assert_eq!(cells.collect::<Json>(), expected);
}
