//! Regular expressions that would take gigabytes to compile, or hours to match.

use serde_json::json;

use super::scene::*;
use crate::support::*;

fn costly(count: usize) -> Vec<String> {
    (0..count).map(|number| format!(r"\w{{1,63}}\.a{number}_\w{{1,63}}")).collect()
}

#[test]
fn a_signal_of_costly_patterns_is_refused_and_the_next_one_is_heard() {
    let db = &Database::postgres();
    stock(db, 1);
    let mut rt = Rowtide::new(with_signal_table(db));
    rt.catch_up();
    let conditions: Vec<_> = costly(60).iter().map(|name| json!({"data-collection": name, "filter": "true"})).collect();
    signal(db, "execute-snapshot", &json!({"data-collections": costly(60)}).to_string());
    signal(db, "stop-snapshot", &json!({"data-collections": costly(60)}).to_string());
    snapshot_with(db, "stock", json!({"additional-conditions": conditions}));
    signal(db, "execute-snapshot", &json!({"data-collections": [r"(a\g<1>?\g<1>?\g<1>?)"]}).to_string());
    signal(db, "execute-snapshot", &json!({"data-collections": [r"\w{1,9}\.st\w+"]}).to_string());
    rt.start_again();
    rt.wait_for_log("public.stock is done");
    assert_eq!(rt.stderr().matches("more than the limit of 256 MB").count(), 4, "{}", rt.stderr());
    assert!(rt.peak_rss_bytes() < 200 << 20);
    rt.stop();
    assert_eq!(read_column(&rt, "id"), [10]);

    let file = rt.config_file();
    let names = costly(60);
    let sent = rowtide(&["snapshot", &file].into_iter().chain(names.iter().map(String::as_str)).collect::<Vec<_>>());
    assert!(!sent.status.success() && sent.stderr.contains("the signal is not sent"), "{sent:?}");
}

#[test]
fn a_signal_whose_patterns_backtrack_for_ever_is_refused() {
    let db = &Database::postgres();
    stock(db, 1);
    db.sql(&format!("CREATE TABLE {} (id int PRIMARY KEY)", "a".repeat(60)));
    let mut rt = Rowtide::streaming(db, with_signal_table(db));
    signal(db, "execute-snapshot", &json!({"data-collections": vec![r"((.*)*(?=.))*\1!"; 1000]}).to_string());
    snapshot(db, "stock");
    wait_until_done(&mut rt, db, "stock");
    assert!(rt.stderr().contains("take too long to match"), "{}", rt.stderr());
}

#[test]
fn a_configs_patterns_share_one_limit() {
    let keys: Vec<_> = costly(1).iter().chain(&[costly(68).join(",")]).map(|tables| format!("{tables}:id")).collect();
    let db = &Database::postgres();
    let router = db.config().set("transforms", "route").set("transforms.route.replacement", "all");
    let router = router.set("transforms.route.type", "org.apache.kafka.connect.transforms.RegexRouter");
    for (config, option) in [
        (db.config().set("table.include.list", costly(1000).join(",")), "table.include.list"),
        (db.config().set("message.key.columns", keys.join(";")), "message.key.columns"),
        (router.set("transforms.route.regex", r"(?=\w{63})".repeat(200)), "transforms.route.regex"),
    ] {
        let rt = Rowtide::new(config);
        let checked = rowtide(&["check", &rt.config_file()]);
        assert!(checked.stderr.contains(option) && checked.stderr.contains("limit of 512 MB"), "{checked:?}");
    }
}
