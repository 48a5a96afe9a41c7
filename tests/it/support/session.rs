//! One SQL connection, the same for both databases. Values come back as the server's text.

use bytes::Bytes;
use futures_util::SinkExt;
use mysql_async::prelude::Queryable;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use super::server::{Engine, Server};
use super::wait::{PATIENCE, RUNTIME, block_on};

type Row = Vec<Option<String>>;

/// Each statement commits by itself unless the text says `BEGIN`. Dropping the session rolls back.
pub struct Session(Option<Connection>);

enum Connection {
    Postgres(tokio_postgres::Client),
    Mysql(mysql_async::Conn),
}

impl Session {
    pub(super) fn administer(server: &Server) -> Result<Session, String> {
        Session::open(server, if server.engine() == Engine::Postgres { "postgres" } else { "mysql" })
    }

    pub(super) fn open(server: &Server, database: &str) -> Result<Session, String> {
        let connection = match server.engine() {
            Engine::Postgres => {
                let mut config = tokio_postgres::Config::new();
                config.host("127.0.0.1").port(server.port()).user("postgres").dbname(database);
                let (client, socket) = block_on(config.connect(NoTls)).map_err(postgres_error)?;
                RUNTIME.spawn(socket);
                Connection::Postgres(client)
            }
            Engine::Mysql => {
                let options = mysql_async::OptsBuilder::default()
                    .ip_or_hostname("127.0.0.1")
                    .tcp_port(server.port())
                    .user(Some("root"))
                    .db_name(Some(database))
                    .prefer_socket(false)
                    .max_allowed_packet(Some(1 << 30))
                    .init(vec!["SET NAMES utf8mb4"]);
                Connection::Mysql(block_on(mysql_async::Conn::new(options)).map_err(|error| error.to_string())?)
            }
        };
        Ok(Session(Some(connection)))
    }

    pub(super) fn engine(&self) -> Engine {
        if matches!(self.0, Some(Connection::Postgres(_))) { Engine::Postgres } else { Engine::Mysql }
    }

    #[track_caller]
    pub fn sql(&mut self, text: &str) {
        self.query(text);
    }

    pub fn try_sql(&mut self, text: &str) -> Result<(), String> {
        self.try_query(text).map(drop)
    }

    /// The rows of all the statements.
    #[track_caller]
    pub fn query(&mut self, text: &str) -> Vec<Row> {
        match self.try_query(text) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {text:.2000}"),
        }
    }

    /// Each row as `1|Anne|NULL`.
    #[track_caller]
    pub fn rows(&mut self, text: &str) -> Vec<String> {
        self.query(text).into_iter().map(joined).collect()
    }

    pub(super) fn try_rows(&mut self, text: &str) -> Result<Vec<String>, String> {
        Ok(self.try_query(text)?.into_iter().map(joined).collect())
    }

    /// The only row.
    #[track_caller]
    pub fn value(&mut self, text: &str) -> String {
        let mut rows = self.rows(text);
        assert_eq!(rows.len(), 1, "expected one row from: {text}");
        rows.remove(0)
    }

    /// PostgreSQL's `COPY ... FROM STDIN`.
    #[track_caller]
    pub fn copy_in(&mut self, statement: &str, data: &str) {
        let Some(Connection::Postgres(client)) = &self.0 else { panic!("COPY is PostgreSQL's") };
        block_on(async {
            let mut sink = std::pin::pin!(client.copy_in(statement).await?);
            sink.send(Bytes::copy_from_slice(data.as_bytes())).await?;
            sink.finish().await
        })
        .map_err(postgres_error)
        .unwrap();
    }

    fn try_query(&mut self, text: &str) -> Result<Vec<Row>, String> {
        let query = async {
            match self.0.as_mut().unwrap() {
                Connection::Postgres(client) => query_postgres(client, text).await.map_err(postgres_error),
                Connection::Mysql(connection) => query_mysql(connection, text).await.map_err(|error| error.to_string()),
            }
        };
        block_on(async { tokio::time::timeout(PATIENCE, query).await })
            .unwrap_or(Err("the server did not answer".into()))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(Connection::Mysql(connection)) = self.0.take() {
            RUNTIME.spawn(connection.disconnect());
        }
    }
}

fn joined(row: Row) -> String {
    row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
}

fn postgres_error(error: tokio_postgres::Error) -> String {
    error.as_db_error().map_or_else(|| format!("{error:?}"), ToString::to_string)
}

async fn query_postgres(client: &tokio_postgres::Client, text: &str) -> Result<Vec<Row>, tokio_postgres::Error> {
    let mut rows = Vec::new();
    for statement in statements(text) {
        for message in client.simple_query(statement).await? {
            if let SimpleQueryMessage::Row(row) = message {
                rows.push((0..row.len()).map(|column| row.get(column).map(str::to_owned)).collect());
            }
        }
    }
    Ok(rows)
}

async fn query_mysql(connection: &mut mysql_async::Conn, text: &str) -> mysql_async::Result<Vec<Row>> {
    let as_text = |value| match value {
        mysql_async::Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
        _ => None,
    };
    let mut rows = Vec::new();
    let mut results = connection.query_iter(text.trim()).await?;
    while !results.is_empty() {
        let set: Vec<mysql_async::Row> = results.collect().await?;
        rows.extend(set.into_iter().map(|row| row.unwrap().into_iter().map(as_text).collect()));
    }
    results.drop_result().await?;
    Ok(rows)
}

/// Splits as psql does, because PostgreSQL would run the statements of one message in one transaction.
fn statements(text: &str) -> Vec<&str> {
    let bytes = text.as_bytes();
    let past = |from: usize, end: &str| text[from..].find(end).map_or(text.len(), |at| from + at + end.len());
    let (mut found, mut start, mut at) = (Vec::new(), 0, 0);
    while at < bytes.len() {
        at = match &bytes[at..] {
            [b'-', b'-', ..] => past(at, "\n"),
            [b'/', b'*', ..] => past(at + 2, "*/"),
            [b'"', ..] => past(at + 1, "\""),
            [b'\'', ..] => past(at + 1, "'"),
            [b'e' | b'E', b'\'', ..] => {
                let mut end = at + 2;
                while end < bytes.len() && (bytes[end] != b'\'' || bytes.get(end + 1) == Some(&b'\'')) {
                    end += if matches!(bytes[end], b'\\' | b'\'') { 2 } else { 1 };
                }
                end + 1
            }
            [b'$', rest @ ..] => match rest.iter().position(|byte| !is_word(byte) || *byte == b'$') {
                Some(tag) if rest[tag] == b'$' => past(at + tag + 2, &text[at..at + tag + 2]),
                _ => at + 1,
            },
            [b';', ..] => {
                found.push(&text[start..at]);
                start = at + 1;
                start
            }
            rest => at + rest.iter().take_while(|byte| is_word(byte)).count().max(1),
        };
    }
    found.push(&text[start..]);
    found.retain(|statement| !statement.trim().is_empty());
    found
}

fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}
