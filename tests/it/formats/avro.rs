//! Confluent's AvroConverter.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod, SslVerifyMode};
use serde_json::{Value, json};

use crate::operate::{command, expect};
use crate::support::*;

fn avro(config: Config, part: &str, url: &str) -> Config {
    config
        .set(&format!("{part}.converter"), "io.confluent.connect.avro.AvroConverter")
        .set(&format!("{part}.converter.schema.registry.url"), url)
}

/// Whether decoded Avro says what the JSON converter says.
fn agrees(avro: &Value, json: &Value) -> bool {
    match (avro, json) {
        (Value::Array(bytes), Value::String(text)) => {
            BASE64_STANDARD.decode(text).is_ok_and(|it| json!(it) == json!(bytes))
        }
        (Value::Array(these), Value::Array(those)) => {
            these.len() == those.len() && these.iter().zip(those).all(|(one, other)| agrees(one, other))
        }
        (Value::Object(these), Value::Object(those)) => {
            these.len() == those.len()
                && those.iter().all(|(name, it)| these.get(name).is_some_and(|one| agrees(one, it)))
        }
        _ => avro == json,
    }
}

#[test]
fn records_read_back_through_a_real_registry_its_outage_and_schema_changes() {
    let (db, registry) = (Database::postgres(), Registry::start());
    registry.set_compatibility("BACKWARD");
    db.sql(
        "CREATE TYPE mood AS ENUM ('sad', 'fine'); CREATE EXTENSION hstore;
         CREATE TABLE kinds (id bigint PRIMARY KEY, a smallint DEFAULT 3, b bool, c real DEFAULT 0.5, d float8,
             e numeric(30, 2) DEFAULT 1.5, f numeric, g text DEFAULT 'é', h bytea, i date, j time, k timestamp,
             l timestamptz, m interval, n uuid, o jsonb, p mood, q int[], r numeric[], s point, t bit(9), u hstore,
             v money);
         INSERT INTO kinds VALUES (-9223372036854775808, -32768, true, -1.5, 1e300, -1234567890123456789012345678.91,
             0.001, 'a🦀', '\\x00ff', '0001-01-01', '23:59:59.999', '1969-12-31 23:59:59', '2020-01-01 00:00Z', '1 day',
             gen_random_uuid(), '{\"a\": 1}', 'fine', '{1,NULL}', '{1.50}', '(1.5,2)', '100000001', 'a=>1,b=>NULL', 2.5);
         INSERT INTO kinds (id, a, g, i, q) VALUES (2, NULL, NULL, 'infinity', '{}');
         CREATE TABLE stock (id int PRIMARY KEY)",
    );
    let config = db.config().set_all(&[("time.precision.mode", "connect"), ("hstore.handling.mode", "map")]);
    let in_json = Rowtide::new(config.clone().set("slot.name", "in_json")).catch_up();
    let proxy = Proxy::to(registry.server.port());
    let url = Registry::url(proxy.port());
    let mut rt = Rowtide::new(avro(avro(config, "key", &url), "value", &url));
    let in_avro = rt.catch_up();
    assert_eq!((in_json.len(), in_avro.len()), (2, 2));
    for (record, json) in in_avro.iter().zip(&in_json) {
        let (key, value) = (registry.decode(&record.key), registry.decode(&record.value));
        assert_eq!((&key, &value["source"]["snapshot"]), (&json.key, &json.source()["snapshot"]));
        assert!(agrees(&value["after"], json.after()), "{}\n{}", value["after"], json.after());
    }

    let schema = |part: &str| {
        let latest = registry.get(&format!("/subjects/{}-{part}/versions/latest", db.topic("kinds")));
        latest["schema"].as_str().unwrap().to_owned()
    };
    let key =
        r#"{"type":"record","name":"Key","namespace":"shop.public.kinds","fields":[{"name":"id","type":"long"}],"#;
    assert_eq!(schema("key"), format!(r#"{key}"connect.name":"shop.public.kinds.Key"}}"#));
    let value = schema("value");
    for field in [
        r#"{"name":"a","type":[{"type":"int","connect.default":3,"connect.type":"int16"},"null"],"default":3}"#,
        r#"{"type":"bytes","scale":2,"precision":30,"connect.version":1,"connect.parameters":{"scale":"2","#,
        r#""connect.name":"org.apache.kafka.connect.data.Timestamp","logicalType":"timestamp-millis"}"#,
        r#"{"name":"after","type":["null","Value"],"default":null}"#,
    ] {
        assert!(value.contains(field), "no {field} in {value}");
    }

    proxy.refuse();
    db.sql("INSERT INTO stock VALUES (1), (2); DELETE FROM stock WHERE id = 1");
    rt.start_again();
    rt.wait_for_log("is unavailable");
    rt.kill();
    rt.start_again();
    rt.wait_for_log("is unavailable");
    proxy.redirect(registry.server.port());
    db.sql("ALTER TABLE stock ADD note text; INSERT INTO stock VALUES (3, '7')");
    let topic = db.topic("stock");
    rt.wait_until("five records", || rt.records_on(&topic).len() >= 5);
    let versions = |part: &str| registry.get(&format!("/subjects/{topic}-{part}/versions")).as_array().unwrap().len();
    assert_eq!((versions("key"), versions("value")), (1, 2));
    rt.stop();

    db.sql("ALTER TABLE stock ALTER note TYPE int USING note::int; INSERT INTO stock VALUES (4, 8)");
    rt.start_again();
    let said = rt.wait_for_failure();
    assert!(said.contains(&format!("the subject {topic}-value is incompatible")), "{said}");
    registry.set_compatibility("NONE");
    rt.catch_up();
    let row = |record: &Record| {
        let value = registry.decode(&record.value);
        json!([registry.decode(&record.key)["id"], value["op"], value["after"]])
    };
    assert_eq!(
        rt.records_on(&topic).iter().map(row).collect::<Value>(),
        json!([
            [1, "c", {"id": 1}], [2, "c", {"id": 2}], [1, "d", null], [1, null, null],
            [3, "c", {"id": 3, "note": "7"}], [4, "c", {"id": 4, "note": 8}],
        ])
    );

    rt.set("value.converter.auto.register.schemas", false);
    db.sql("INSERT INTO stock VALUES (5, 9)");
    assert_eq!(row(&rt.catch_up()[0]), json!([5, "c", {"id": 5, "note": 9}]));
    db.sql("ALTER TABLE stock ADD more text; INSERT INTO stock VALUES (6)");
    rt.start_again();
    assert!(rt.wait_for_failure().contains("auto.register.schemas is false"));
}

/// Answers one request as a registry would that wants a login, and that is busy at first. Gives the request's line.
fn answer(acceptor: &SslAcceptor, socket: TcpStream, is_busy: bool) -> Option<String> {
    let mut stream = BufReader::new(acceptor.accept(socket).ok()?);
    let head: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    stream.read_exact(&mut vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())]).ok()?;
    let is_known = header("authorization: Basic ") == Some(BASE64_STANDARD.encode("cdc:s3:cr@t").as_str());
    let status = if !is_known {
        401
    } else if is_busy {
        503
    } else {
        200
    };
    write!(stream.get_mut(), "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: 10\r\n\r\n{{\"id\":258}}")
        .ok()?;
    head.into_iter().next().filter(|_| is_known)
}

/// Apicurio takes logins only through an identity server, so this registry is a stand-in.
#[test]
fn a_registry_behind_tls_takes_a_login_and_a_client_certificate() {
    static REQUESTS: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let db = Database::on("postgres-17 --tls");
    let file = |name: &str| db.server.certificate(name);
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    acceptor.set_certificate_chain_file(file("server.pem")).unwrap();
    acceptor.set_private_key_file(file("server.key"), SslFiletype::PEM).unwrap();
    acceptor.set_ca_file(file("ca.pem")).unwrap();
    acceptor.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    let (acceptor, listener) = (acceptor.build(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for socket in listener.incoming().map_while(Result::ok) {
            let mut requests = REQUESTS.lock().unwrap();
            let is_busy = requests.is_empty();
            requests.extend(answer(&acceptor, socket, is_busy));
        }
    });

    db.sql("CREATE TABLE stock (id int PRIMARY KEY); INSERT INTO stock VALUES (1)");
    let mut rt = Rowtide::new(avro(db.config(), "key", &format!("https://localhost:{port}/base/")));
    let set = |rt: &mut Rowtide, name: &str, value: &str| rt.set(&format!("key.converter.{name}"), value);
    set(&mut rt, "schema.registry.ssl.truststore.location", &file("other-ca.pem"));
    set(&mut rt, "schema.registry.ssl.keystore.location", &file("client.p12"));
    set(&mut rt, "schema.registry.ssl.keystore.password", "secret");
    set(&mut rt, "basic.auth.credentials.source", "USER_INFO");
    set(&mut rt, "basic.auth.user.info", "cdc:hunter2");
    expect(command(&rt, "check", &[], ""), 1, &["certificate verify failed", "ssl.truststore.location"]);

    set(&mut rt, "schema.registry.ssl.truststore.location", &file("ca.pem"));
    rt.start_again();
    let said = rt.wait_for_failure();
    assert!(said.contains("401") && said.contains("basic.auth.user.info") && !said.contains("hunter2"), "{said}");

    set(&mut rt, "basic.auth.user.info", "cdc:s3:cr@t");
    let keys: Vec<_> = rt.catch_up().iter().map(|record| record.key.clone()).collect();
    assert_eq!(keys, [json!(BASE64_STANDARD.encode([0, 0, 0, 1, 2, 2]))]);
    assert_eq!(*REQUESTS.lock().unwrap(), ["POST /base/subjects/shop.public.stock-key/versions HTTP/1.1"; 2]);

    // The first server is down, and the login is in the second one's URL.
    let down = Proxy::to(0);
    let urls = format!("http://127.0.0.1:{}, https://cdc:s3%3Acr%40t@localhost:{port}", down.port());
    set(&mut rt, "schema.registry.url", &urls);
    set(&mut rt, "basic.auth.credentials.source", "URL");
    db.sql("INSERT INTO stock VALUES (2)");
    assert_eq!((rt.catch_up().len(), down.connections()), (1, 1));
}
