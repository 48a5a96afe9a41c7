//! Every character of every character set, against the server's own conversion.

use super::*;

/// All codes of up to two bytes, those of three in EUC, and a spread of those of four in GB 18030.
const CODES: &str = "SET cte_max_recursion_depth = 70000, group_concat_max_len = 1000000, sql_mode = '';
    CREATE TABLE codes (code varbinary(4));
    INSERT INTO codes WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 65535)
        SELECT CHAR(i) FROM n WHERE i < 256 OR (i > 0x8000 AND i % 256 >= 0x40)
        UNION ALL SELECT CHAR(0x8F, i) FROM n WHERE i > 0xA1A0 AND i % 256 > 0xA0
        UNION ALL SELECT CHAR(0x81 + i DIV 12600 * 3, 48 + i DIV 1260 % 10, 0x81 + i DIV 10 % 126, 48 + i % 10) FROM n WHERE i % 7 = 0";

#[test]
fn stream_and_snapshot_decode_text_as_select_converts_it() {
    let db = Database::mysql();
    let config = db.config().without_schemas().set("table.exclude.list", "inventory.codes");
    let mut rowtide = Rowtide::new(config.clone());
    rowtide.catch_up();
    let mut session = db.session();
    session.sql(CODES);
    let sets = db.query(
        "SELECT character_set_name, maxlen FROM information_schema.character_sets WHERE character_set_name <> 'binary'",
    );
    let sets: Vec<Vec<String>> = sets.into_iter().map(|row| row.into_iter().flatten().collect()).collect();
    for set in &sets {
        let (name, longest) = (&set[0], &set[1]);
        let text = format!("CONVERT(code USING {name})");
        let select = if name.starts_with("utf") || name == "ucs2" {
            format!("CONVERT('aé€漢😀' USING {name})")
        } else {
            format!(
                "GROUP_CONCAT({text} SEPARATOR '') FROM codes \
                 WHERE LENGTH(code) <= {longest} AND CHAR_LENGTH({text}) = 1 AND HEX({text}) = HEX(code)"
            )
        };
        session
            .sql(&format!("CREATE TABLE `{name}` (v mediumtext CHARSET {name}); INSERT INTO `{name}` SELECT {select}"));
    }
    for records in [rowtide.catch_up(), snapshot(config)] {
        assert_eq!(records.len(), 40);
        for record in records {
            let name = record.source()["table"].as_str().unwrap();
            let (ours, theirs) = (record.after()["v"].as_str().unwrap(), db.value(&format!("SELECT v FROM `{name}`")));
            let difference = ours.chars().zip(theirs.chars()).enumerate().find(|(_, (ours, theirs))| ours != theirs);
            assert_eq!((difference, ours.len()), (None, theirs.len()), "in {name}");
        }
    }
}
