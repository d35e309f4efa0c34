//! The SQLite engine.

use std::cell::Cell;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, params_from_iter};

use super::{DbError, Durability, Result, Row, Value};

pub struct Sqlite {
    connection: Connection,
    durability: Cell<Option<Durability>>,
}

impl Sqlite {
    /// Writes nothing, so that a store of a newer release stays as it is.
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        // A killed collector may have left a commit unsynced, which a receipt would report as safe.
        let _ = File::open(file.with_extension("db-wal")).and_then(|log| log.sync_all());
        let connection = Connection::open(file).with_context(|| {
            format!("cannot open {}\nfix: check the owner and mode of its folder", file.display())
        })?;
        connection.busy_timeout(Duration::from_secs(10))?;
        connection.set_prepared_statement_cache_capacity(128);
        Ok(Self { connection, durability: Cell::new(None) })
    }

    /// SQLite has one writer at a time, which stands for every lock.
    pub fn begin(&self, durability: Durability) -> Result<()> {
        if self.durability.get().is_none() {
            // Each page costs four system calls on its way through the log, so large ones save CPU.
            self.script(
                "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;
                 PRAGMA cache_size = -32768; PRAGMA wal_autocheckpoint = 1024;
                 PRAGMA journal_size_limit = 33554432",
            )?;
        }
        if self.durability.get() != Some(durability) {
            self.script(match durability {
                Durability::Synced => "PRAGMA synchronous = FULL",
                Durability::Lazy => "PRAGMA synchronous = NORMAL",
            })?;
            self.durability.set(Some(durability));
        }
        self.execute("BEGIN IMMEDIATE", &[]).map(drop)
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        Ok(self.connection.execute_batch(sql)?)
    }

    pub fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        Ok(self.connection.prepare_cached(sql)?.execute(params_from_iter(params))? as u64)
    }

    pub fn execute_each<'a, const N: usize>(
        &self,
        sql: &str,
        rows: impl IntoIterator<Item = [Value<'a>; N]>,
    ) -> Result<Vec<bool>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        rows.into_iter().map(|row| Ok(statement.execute(params_from_iter(&row))? > 0)).collect()
    }

    pub fn each<E: From<DbError>>(
        &self,
        sql: &str,
        params: &[Value],
        mut visit: impl FnMut(Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut statement = self.connection.prepare_cached(sql).map_err(DbError::from)?;
        let width = statement.column_count();
        let mut rows = statement.query(params_from_iter(params)).map_err(DbError::from)?;
        while let Some(row) = rows.next().map_err(DbError::from)? {
            let columns = (0..width).map(|index| Ok(owned(row.get_ref(index)?)));
            visit(Row(columns.collect::<Result<Vec<_>>>()?.into_iter()))?;
        }
        Ok(())
    }
}

fn owned(value: ValueRef) -> Value<'static> {
    match value {
        ValueRef::Null | ValueRef::Real(_) => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned().into()),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec().into()),
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        }
        .to_sql(parameter)
    }
}

impl From<rusqlite::Error> for DbError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation | ErrorCode::TooBig | ErrorCode::TypeMismatch) => {
                Self::Value(error.to_string())
            }
            _ => Self::Unavailable(error.to_string()),
        }
    }
}
