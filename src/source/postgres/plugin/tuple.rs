//! pgoutput's rows, whose values are in the order of the table's last `Relation` message.

use bytes::{Buf, Bytes};

use super::row_writer::{Image, RowWriter};
use crate::model::{Error, Operation, Result, RowId};

#[derive(Debug)]
pub struct TupleChange {
    pub relation: u32,
    pub operation: Operation,
    pub(super) tuples: Bytes,
}

impl TupleChange {
    /// Returns the old row and the new one.
    #[inline]
    pub fn write(&self, writer: &mut RowWriter<'_>) -> Result<(Option<RowId>, Option<RowId>)> {
        let mut bytes = &self.tuples[..];
        let mut old = None;
        let mut new = None;
        if let [kind @ (b'K' | b'O'), rest @ ..] = bytes {
            bytes = rest;
            old = Some(tuple(&mut bytes, writer, Image::Old { whole: *kind == b'O' })?);
        }
        if let [b'N', rest @ ..] = bytes {
            bytes = rest;
            new = Some(tuple(&mut bytes, writer, Image::New { old })?);
        }
        match (self.operation, old, new, bytes) {
            (Operation::Insert, None, Some(_), []) | (Operation::Update, _, Some(_), []) => Ok((old, new)),
            (Operation::Delete, Some(_), None, []) => Ok((old, new)),
            _ => Err(malformed(writer)),
        }
    }
}

#[inline]
fn tuple(bytes: &mut &[u8], writer: &mut RowWriter<'_>, image: Image) -> Result<RowId> {
    let columns = &writer.table.columns;
    if bytes.try_get_u16().ok().map(usize::from) != Some(columns.len()) {
        return Err(malformed(writer));
    }
    for (index, column) in columns.iter().enumerate() {
        match bytes.try_get_u8() {
            Ok(b't') => {
                let length = bytes.try_get_u32().ok();
                let text = length.and_then(|length| bytes.split_off(..length as usize));
                writer.text(column, text.ok_or_else(|| malformed(writer))?)?;
            }
            Ok(b'n') => writer.null(column, image),
            Ok(b'u') => writer.unchanged(index, image),
            _ => return Err(malformed(writer)),
        }
    }
    Ok(writer.rows.finish_row())
}

#[cold]
fn malformed(writer: &RowWriter<'_>) -> Error {
    let table = writer.table;
    Error::undecodable(format_args!("pgoutput's row of {} as one of {} columns", table.name, table.columns.len()))
}
