//! Asks a running instance for its status.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Report;
use crate::monitor::ConnectorStatus;

const PATIENCE: Duration = Duration::from_secs(5);
const MAX_ANSWER: u64 = 64 << 20;

/// The status of `connector` from the instance that listens at `address`, or why there is none.
pub async fn ask(address: &str, connector: &str) -> io::Result<ConnectorStatus> {
    let mut answer = String::new();
    let exchange = async {
        let mut socket = TcpStream::connect(address).await?;
        // An answer to HTTP/1.0 has no framing, and ends with the connection.
        socket.write_all(format!("GET /status HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).await?;
        socket.take(MAX_ANSWER).read_to_string(&mut answer).await
    };
    tokio::time::timeout(PATIENCE, exchange).await??;
    let report = answer.split_once("\r\n\r\n").and_then(|(_, body)| serde_json::from_str::<Report>(body).ok());
    let report = report.ok_or_else(|| io::Error::other("another program listens there"))?;
    let status = report.connectors.into_iter().find(|status| status.connector == connector);
    status.ok_or_else(|| io::Error::other("the rowtide there runs another connector"))
}
