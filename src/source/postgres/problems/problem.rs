//! A reason why a table's changes do not arrive as they should, and how a run reacts to it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Going on would publish wrong records or do harm, so every start is refused.
    WrongRecords,
    /// Changes do not arrive. A first start is refused. Later the other tables go on, and the health is red.
    MissingChanges,
    /// The server refuses writes, but the stream lacks nothing. A run reacts as to `MissingChanges`.
    BlockedWrites,
    /// The config asks for an empty publication. The health is red until somebody has listed the tables.
    AwaitingTables,
    /// A first start is refused. A connector that has run before only warns.
    FirstStartOnly,
    /// It is only warned of.
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// Empty for a problem of the whole publication.
    pub tables: Vec<u32>,
    pub severity: Severity,
    /// The cause and the remedy.
    pub text: String,
}
