//! canal's and river's messages.

use serde_json::{Value, json};

use crate::operate::command;
use crate::support::*;

/// The values without these members, which must be positive numbers.
fn without(records: &[Record], members: &[&str]) -> Vec<Value> {
    let trim = |record: &Record| {
        let mut value = record.value.clone();
        for member in members {
            let removed = value.as_object_mut().and_then(|members| members.remove(*member));
            assert!(removed.and_then(|number| number.as_u64()) > Some(0), "{member} in {}", record.value);
        }
        value
    };
    records.iter().map(trim).collect()
}

#[test]
fn mysql_rows_and_ddl_read_as_the_server_prints_them() {
    let db = Database::mysql();
    let start = |format: &str| {
        let settings = [
            ("value.converter", format),
            ("include.schema.changes", "true"),
            ("bigint.unsigned.handling.mode", "long"),
        ];
        let mut rt = Rowtide::new(db.config().set_all(&settings));
        rt.catch_up();
        rt
    };
    let (mut canal, mut river) = (start("canal"), start("river"));
    db.sql(
        "CREATE TABLE t (id bigint unsigned, part int, note varchar(20) DEFAULT 'x', price decimal(6, 2), at datetime(3),
             span time, bits bit(10), raw varbinary(4), size enum('s', 'm'), PRIMARY KEY (part, id));
         INSERT INTO t VALUES (18446744073709551615, 1, NULL, 1.5, '2020-01-02 03:04:05.1', '-838:59:59', 513, 0xFF, 'm');
         UPDATE t SET note = 'a', price = 2; DELETE FROM t; TRUNCATE t; DROP TABLE t",
    );

    let records = canal.catch_up();
    let types: Value =
        records.iter().map(|it| json!([it.value["type"], it.value["isDdl"], it.topic == "shop"])).collect();
    assert_eq!(
        types,
        json!([
            ["CREATE", true, true],
            ["INSERT", false, false],
            ["UPDATE", false, false],
            ["DELETE", false, false],
            ["TRUNCATE", true, false],
            ["ERASE", true, true],
        ])
    );
    let mut row = json!({
        "id": "18446744073709551615", "part": "1", "note": "a", "price": "2.00", "at": "2020-01-02 03:04:05.100",
        "span": "-838:59:59", "bits": "513", "raw": "/w==", "size": "m",
    });
    let values = without(&records, &["es", "ts", "id"]);
    let update = json!({
        "data": [row], "database": "inventory", "gtid": values[2]["gtid"].as_str().unwrap(), "isDdl": false,
        "mysqlType": {
            "id": "bigint unsigned", "part": "int", "note": "varchar(20)", "price": "decimal(6,2)", "at": "datetime(3)",
            "span": "time", "bits": "bit(10)", "raw": "varbinary(4)", "size": "enum('s','m')",
        },
        "old": [{"note": null, "price": "1.50"}], "pkNames": ["part", "id"], "sql": "",
        "sqlType": {"id": 3, "part": 4, "note": 12, "price": 3, "at": 93, "span": 92, "bits": -7, "raw": 2004, "size": 12},
        "table": "t", "type": "UPDATE",
    });
    assert_eq!(values[2], update);
    assert_eq!((&values[3]["data"], &values[3]["old"]), (&update["data"], &Value::Null));
    assert!(values[0]["sql"].as_str().unwrap().starts_with("CREATE TABLE t") && values[0]["data"].is_null());

    let values = without(&river.catch_up(), &["server_id", "log_pos", "timestamp"]);
    let kinds: Value = values.iter().map(|value| value["event_type"].clone()).collect();
    assert_eq!(kinds, json!(["ddl", "insert", "update", "delete", "ddl", "ddl"]));
    (row["id"], row["part"], row["bits"]) = (json!(u64::MAX), json!(1), json!(513));
    let delete = json!({
        "db": "inventory", "table": "t", "sql": "", "event_type": "delete", "primary": ["part", "id"],
        "before": row, "after": {},
    });
    assert_eq!((&values[3], &values[2]["before"]), (&delete, &values[1]["after"]));
    assert_eq!(values[4]["sql"], "TRUNCATE TABLE `inventory`.`t`");
}

#[test]
fn postgres_messages_keep_masks_and_leave_out_what_the_log_lacks() {
    let db = Database::postgres();
    db.sql(
        "CREATE TABLE t (id int PRIMARY KEY, ok bool NOT NULL, pin text, n numeric, days date[], wait interval);
         INSERT INTO t VALUES (1, true, '1234', 'NaN', '{2020-01-02,infinity,NULL}', '1 day')",
    );
    let settings = [("value.converter", "canal"), ("column.mask.with.3.chars", "public.t.pin")];
    let mut rt = Rowtide::new(db.config().set_all(&settings));
    rt.catch_up();
    db.sql("UPDATE t SET ok = false; DELETE FROM t");
    rt.catch_up();
    let row = |ok: &str| {
        let days = json!(["2020-01-02", "infinity", null]);
        json!([{"id": "1", "ok": ok, "pin": "***", "n": "NaN", "days": days, "wait": "P0Y0M1DT0H0M0S"}])
    };
    let parts =
        |it: &Record| json!([it.key, it.value["database"], it.value["type"], it.value["data"], it.value["old"]]);
    assert_eq!(
        rt.records().iter().map(parts).collect::<Value>(),
        json!([
            [{"id": 1}, "public", "INSERT", row("true"), null],
            [{"id": 1}, "public", "UPDATE", row("false"), [{}]],
            [{"id": 1}, "public", "DELETE", [{"id": "1"}], null],
        ])
    );

    let unwrap =
        ["--offline", "--set=transforms=u", "--set=transforms.u.type=io.debezium.transforms.ExtractNewRecordState"];
    let said = command(&rt, "check", &unwrap, "");
    assert!(!said.status.success() && (said.stdout + &said.stderr).contains("canal and river"));
}
