//! TLS and URLs as libpq takes them.

use openssl::asn1::{Asn1Object, Asn1OctetString, Asn1Time};
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::x509::{X509, X509CrlBuilder, X509Extension, X509RevokedBuilder};

use super::*;
use crate::operate::expect;

fn secured() -> Database {
    let db = Database::on("postgres-17 --tls");
    db.sql(&format!("{ITEMS}; INSERT INTO items VALUES (1); CREATE ROLE cdc SUPERUSER LOGIN PASSWORD 'pa55word'"));
    db
}

/// Runs a URL with a home of its own, which holds `files` in `.postgresql`, and with `system` as the system's
/// authority. Gives the failure, if any.
fn run(db: &Database, user: &str, query: &str, system: &str, files: &[(&str, &[u8])]) -> Option<String> {
    let mut rowtide = Rowtide::new(Config::default());
    let home = rowtide.folder().to_owned();
    std::fs::create_dir(home.join(".postgresql")).unwrap();
    for (name, content) in files {
        std::fs::write(home.join(".postgresql").join(name), content).unwrap();
    }
    rowtide.env("HOME", home.to_str().unwrap());
    rowtide.env("SSL_CERT_FILE", &db.server.certificate(system));
    let url = format!("postgres://{user}:pa55word@localhost:{}/inventory?{query}", db.server.port());
    rowtide.spawn(&["run", &url, "--until", "caught-up"]);
    if !rowtide.wait_for_exit().success() {
        return Some(rowtide.stderr());
    }
    assert_eq!(ids(&rowtide.records()), [1]);
    None
}

/// A list in which the authority revokes the certificate in `file`.
fn revocation(db: &Database, file: &str) -> Vec<u8> {
    let read = |file| std::fs::read(db.server.certificate(file)).unwrap();
    let certificate = X509::from_pem(&read(file)).unwrap();
    let long_ago = Asn1Time::from_unix(0).unwrap();
    let mut revoked = X509RevokedBuilder::new().unwrap();
    revoked.set_serial_number(certificate.serial_number()).unwrap();
    revoked.set_revocation_date(&long_ago).unwrap();
    let mut list = X509CrlBuilder::new().unwrap();
    list.set_issuer_name(certificate.issuer_name()).unwrap();
    list.set_last_update(&long_ago).unwrap();
    list.set_next_update(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    list.add_revoked(revoked.build()).unwrap();
    for (name, content) in [("authorityKeyIdentifier", &[0x30, 0][..]), ("crlNumber", &[2, 1, 1])] {
        let content = Asn1OctetString::new_from_bytes(content).unwrap();
        let extension = X509Extension::new_from_der(&Asn1Object::from_str(name).unwrap(), false, &content);
        list.append_extension(extension.unwrap()).unwrap();
    }
    list.sign(&PKey::private_key_from_pem(&read("ca.key")).unwrap(), MessageDigest::sha256()).unwrap();
    list.build().unwrap().to_pem().unwrap()
}

#[test]
fn an_authority_that_is_commented_out_is_passed_over() {
    let db = secured();
    let read = |file| std::fs::read_to_string(db.server.certificate(file)).unwrap();
    let [right, wrong] = ["ca.pem", "other-ca.pem"].map(read);
    let with = |roots: String| run(&db, "cdc", "sslmode=verify-ca", "ca.pem", &[("root.crt", roots.as_bytes())]);
    let retired: String = wrong.lines().map(|line| format!("# {line}\n")).collect();
    let outcomes = [with(retired + &right), with(format!("{wrong}#{right}"))];
    assert!(matches!(&outcomes, [None, Some(error)] if error.contains("TLS handshake failed")), "{outcomes:?}");
}

#[test]
fn an_authority_that_is_given_is_verified_against() {
    let db = secured();
    let [right, wrong] = ["ca.pem", "other-ca.pem"].map(|file| db.server.certificate(file));
    let with = |query: &str, files: &[(&str, &[u8])]| run(&db, "cdc", query, "ca.pem", files);
    assert_eq!(with(&format!("sslmode=require&sslrootcert={right}"), &[]), None);
    assert_says(&with(&format!("sslmode=require&sslrootcert={wrong}"), &[]).unwrap(), &["TLS handshake failed"]);
    let wrong = std::fs::read(wrong).unwrap();
    assert_says(&with("sslmode=require", &[("root.crt", &wrong)]).unwrap(), &["TLS handshake failed"]);
    // A login is bound only under TLS, so the default mode has not fallen back on a plain connection.
    assert_eq!(with("channel_binding=require", &[("root.crt", &wrong)]), None);
    assert_says(&with("sslmode=verify-ca", &[]).unwrap(), &["no authority"]);

    assert_eq!(with("sslrootcert=system", &[]), None);
    assert_says(&run(&db, "cdc", "sslrootcert=system", "other-ca.pem", &[]).unwrap(), &["TLS handshake failed"]);
    assert_says(&with("sslrootcert=system&sslmode=require", &[]).unwrap(), &["use verify-full"]);
    assert_says(&with("sslrootcert=system&host=127.0.0.1", &[]).unwrap(), &["another host"]);

    let [server, client] = ["server.pem", "client.pem"].map(|file| revocation(&db, file));
    let verified = format!("sslmode=verify-full&sslrootcert={right}");
    assert_eq!(with(&verified, &[("root.crl", &client)]), None);
    assert_says(&with(&verified, &[("root.crl", &server)]).unwrap(), &["revoked"]);
    assert_says(&with(&format!("{verified}&sslcrl=.postgresql/own"), &[("own", &server)]).unwrap(), &["revoked"]);

    let bundle = format!("sslmode=require&sslkey={}&sslpassword=a%00b", db.server.certificate("client.p12"));
    assert_says(&with(&bundle, &[]).unwrap(), &["database.sslpassword"]);
}

#[test]
fn the_parameters_of_hosted_services_are_taken_and_binding_is_enforced() {
    let db = secured();
    let hosted = "sslmode=require&channel_binding=require&options=-c%20work_mem%3D5MB&target_session_attrs=read-write\
        &keepalives=1&keepalives_idle=30&gssencmode=disable&sslnegotiation=direct&ssl_min_protocol_version=TLSv1.3";
    assert_eq!(run(&db, "cdc", hosted, "ca.pem", &[]), None);
    assert_says(&run(&db, "cdc", "options=-c%20absent%3D1", "ca.pem", &[]).unwrap(), &["absent"]);
    // `postgres` is admitted without a password.
    for (user, query) in [("postgres", "channel_binding=require"), ("cdc", "channel_binding=require&sslmode=disable")] {
        assert_says(&run(&db, user, query, "ca.pem", &[]).unwrap(), &["channel binding is required"]);
    }
    for query in ["gssencmode=require", "require_auth=scram-sha-256"] {
        assert_says(&run(&db, "cdc", query, "ca.pem", &[]).unwrap(), &["not supported"]);
    }
}

#[test]
fn the_database_sink_verifies_its_target_alike() {
    let db = secured();
    let wrong = db.server.certificate("other-ca.pem");
    let target =
        format!("postgres://cdc:pa55word@localhost:{}/postgres?sslmode=require&sslrootcert={wrong}", db.server.port());
    let outcome = rowtide(&["check", db.url(), "--set", "sink.type=database", "--set", &format!("sink.url={target}")]);
    expect(outcome, 1, &["in the target database", "TLS handshake failed"]);
}
