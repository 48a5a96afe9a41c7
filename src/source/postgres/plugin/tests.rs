use super::fuzzing::{UPDATE, rows_of};
use super::*;

#[test]
fn a_value_that_is_not_logged_differs_from_one_that_is_unchanged() {
    assert_eq!(rows_of(Plugin::Pgoutput, UPDATE).unwrap(), "[[Int(1), Absent], [Int(2), Unchanged]]");
}

#[test]
fn an_unknown_message_or_another_column_count_is_an_error_and_a_stray_abort_is_not() {
    assert!(rows_of(Plugin::Pgoutput, b"S\0\0\0\x09\x01").is_err());
    assert!(rows_of(Plugin::Pgoutput, b"I\0\0\0\x07N\0\x01t\0\0\0\x011").is_err());
    assert!(matches!(
        decode(Plugin::Pgoutput, &Charset::default(), Bytes::from_static(b"A\0\0\0\x09\0\0\0\x0a")),
        Ok(Message::Nothing)
    ));
}
