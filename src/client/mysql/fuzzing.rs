//! A connection to a server that says arbitrary bytes.

use futures_util::FutureExt;

use super::connection::Connection;
use super::login::{Negotiated, Transport};
use super::raw::RawConnection;
use super::wire::Wire;
use crate::fuzzing::Target;
use crate::model::Result;

/// The answers to a query and then to a prepared statement.
pub const MYSQL_RESULTS: Target = Target {
    accepts: |input| converse(scripted(input.to_vec())).now_or_never().is_some_and(|outcome| outcome.is_ok()),
    seeds: || {
        let rows: [(&[u8], &[u8]); 3] = [
            (&[1, 2, 3, 8, 4, 5], &[0; 29]),
            (
                &[10, 12, 11],
                b"\0\0\x04\xe8\x07\x02\x1d\x0b\xe8\x07\x02\x1d\x17\x3b\x3b\x01\0\0\0\x08\x01\x22\0\0\0\x16\x3b\x3b",
            ),
            (&[253, 6, 246], b"\0\x08\x02ab\x041.50"),
        ];
        let query = [result(&[253, 253], &[b"\x01a\xfb"], MORE), vec![DONE.into()]].concat();
        rows.map(|(types, row)| packets(&[query.clone(), selected(types, &[row])].concat())).into()
    },
};

async fn converse(mut conn: RawConnection) -> Result<()> {
    conn.rows("").await?.iter().for_each(|row| drop(row.texts()));
    let mut result = conn.select("").await?;
    let columns = result.columns.len();
    while let Some(row) = result.next().await? {
        assert!((0..columns).all(|column| row.get(column).is_some()));
    }
    result.finish().await
}

const DONE: &[u8] = b"\0\0\0\0\0\0\0";
const END: &[u8] = b"\xfe\0\0\0\0";
const MORE: &[u8] = b"\xfe\0\0\x08\0";

fn scripted(answers: Vec<u8>) -> RawConnection {
    let negotiated = Negotiated { transport: Transport::Plain, suits_driver: true };
    RawConnection::new(Wire::new(tokio::io::join(std::io::Cursor::new(answers), tokio::io::sink()), 0), negotiated)
}

fn packets(messages: &[Vec<u8>]) -> Vec<u8> {
    messages.iter().flat_map(|message| [&(message.len() as u32).to_le_bytes()[..], message].concat()).collect()
}

fn result(types: &[u8], rows: &[&[u8]], end: &[u8]) -> Vec<Vec<u8>> {
    let columns = types.iter().map(|&code| [b"\0\0\0\0\x01c\0\x0c\x3f\0\0\0\0\0", &[code, 0, 0, 0][..]].concat());
    let rest = [&[END], rows, &[end]].concat().into_iter().map(Vec::from);
    [vec![types.len() as u8]].into_iter().chain(columns).chain(rest).collect()
}

fn selected(types: &[u8], rows: &[&[u8]]) -> Vec<Vec<u8>> {
    [vec![vec![0; 12]], result(types, rows, END)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    const KILLED: &[u8] = b"\xff\x25\x05#70100interrupted";

    #[tokio::test]
    async fn an_error_among_the_rows_or_in_a_later_result_fails_the_query_and_frees_the_connection() {
        let failures = [result(&[253], &[b"\x01a"], KILLED), result(&[253], &[b"\x01a"], MORE), vec![KILLED.into()]];
        let mut conn = scripted(packets(&[failures.concat(), result(&[253], &[b"\x01b"], END)].concat()));
        for _ in 0..2 {
            assert_eq!(conn.value("").await.unwrap_err().cause, "interrupted (error 1317)");
        }
        assert_eq!(conn.value("").await.unwrap(), "b");
    }

    #[tokio::test]
    async fn rows_that_end_with_an_error_or_with_the_connection_are_no_whole_result() {
        let mut cut = selected(&[1], &[b"\0\0\x07"]);
        cut.pop();
        for answers in [[cut.clone(), vec![KILLED.into()]].concat(), cut] {
            let mut conn = scripted(packets(&answers));
            let mut result = conn.select("").await.unwrap();
            assert_eq!(result.next().await.unwrap().unwrap().get(0), Some(super::super::Datum::Int(7)));
            assert!(result.next().await.is_err_and(|error| error.is_transient()));
        }
    }

    #[tokio::test]
    async fn what_is_left_of_an_abandoned_result_never_answers_the_next_query() {
        let mut conn = scripted(packets(&selected(&[3], &[DONE])));
        drop(conn.select("").await.unwrap());
        for _ in 0..2 {
            assert!(
                conn.execute("").await.is_err_and(|error| error.is_transient() && error.cause.contains("given up"))
            );
        }
    }
}
