//! A row of `packets`.

use rooivalk_contracts::link::Record;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ToSql};

use super::schema::{Sql, damage};

/// Where a packet stands. SQLite stores each of these numbers as one byte, just before the record,
/// where a rescue can find it. `Queued` sorts last, so accepting a packet appends to the index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Confirmed = 2,
    Sent = 3,
    Aside = 4,
    Queued = 5,
}

impl State {
    pub fn from_number(number: i64) -> Option<Self> {
        [Self::Confirmed, Self::Sent, Self::Aside, Self::Queued]
            .into_iter()
            .find(|state| *state as i64 == number)
    }
}

impl ToSql for State {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        (*self as i64).to_sql(place)
    }
}

impl FromSql for State {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let number = value.as_i64()?;
        Self::from_number(number).ok_or(FromSqlError::OutOfRange(number))
    }
}

/// A `seq` or an id as SQLite takes it.
#[derive(Debug, Clone, Copy)]
pub struct Seq(pub u64);

impl ToSql for Seq {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        self.0.cast_signed().to_sql(place)
    }
}

impl FromSql for Seq {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(|number| Self(number.cast_unsigned()))
    }
}

/// Starts each stored record, so that one can be found in a file that SQLite cannot read.
pub const MAGIC: &[u8; 3] = b"\xf5RV";

/// The magic, a length, a CRC and the record. SQLite does not notice a flipped bit, and a record is
/// signed only when it is sent.
fn frame(record: &Record) -> Vec<u8> {
    let bytes = record.to_bytes();
    let (size, crc) = ((bytes.len() as u16).to_be_bytes(), crc32fast::hash(&bytes).to_be_bytes());
    [MAGIC, &size[..], &crc, &bytes].concat()
}

/// The record at the start of `bytes`, if it is whole.
pub fn unframe(bytes: &[u8]) -> Option<Record> {
    let (size, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (crc, rest) = rest.split_first_chunk()?;
    let bytes = rest.get(..usize::from(u16::from_be_bytes(*size)))?;
    (crc32fast::hash(bytes).to_be_bytes() == *crc).then(|| Record::from_bytes(bytes).ok())?
}

/// The record in a row's first column, and its stored size.
pub fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<(Record, usize)> {
    let bytes = row.get_ref(0)?.as_blob().unwrap_or_default();
    Ok((unframe(bytes).ok_or_else(|| damage("a packet fails its checksum"))?, bytes.len()))
}

pub fn insert(
    db: &Connection,
    record: &Record,
    state: State,
    why: Option<&[u8]>,
) -> rusqlite::Result<()> {
    let (id, lane) = (record.escalation.packet.event_id, record.escalation.risk as u8);
    let values =
        (Seq(record.seq), Seq(record.run.0), id.as_bytes(), lane, state, frame(record), why);
    db.run("INSERT INTO packets VALUES (?, ?, ?, ?, ?, ?, ?)", values).map(drop)
}
