//! The body of `/status`, and the client by which `rowtide status` fetches it from a running instance.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::monitor::ConnectorStatus;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub struct StatusResponse {
    /// The names of the entries in each table's counts.
    pub operations: Vec<String>,
    pub connectors: Vec<ConnectorStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trouble: Option<String>,
}

/// The status of `connector` from the instance that listens at `address`, or why there is none.
pub async fn fetch_status(address: &str, connector: &str) -> io::Result<ConnectorStatus> {
    let mut answer = String::new();
    let exchange = async {
        let mut socket = TcpStream::connect(address).await?;
        // An answer to HTTP/1.0 has no framing, and ends with the connection.
        socket.write_all(format!("GET /status HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).await?;
        socket.take(MAX_ANSWER).read_to_string(&mut answer).await
    };
    tokio::time::timeout(TIMEOUT, exchange).await??;
    let report = answer.split_once("\r\n\r\n").and_then(|(_, body)| serde_json::from_str::<StatusResponse>(body).ok());
    let report = report.ok_or_else(|| io::Error::other("another program listens there"))?;
    let status = report.connectors.into_iter().find(|status| status.connector == connector);
    status.ok_or_else(|| io::Error::other("the rowtide there runs another connector"))
}
