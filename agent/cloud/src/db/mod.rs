//! One set of SQL over SQLite and PostgreSQL. Every call blocks.
//!
//! Statements number their parameters `?1`, `?2` and keep to what both engines understand. The few
//! things that differ (locks, durability, version marks) are methods of [`Db`].

mod postgres;
mod schema;
mod sqlite;
mod value;

use std::path::Path;

pub(crate) use value::{Column, FromRow, Json, Param, Row, Value, params};

/// What the database refused, sorted by whether trying again can help.
#[derive(Debug, thiserror::Error)]
pub enum DbError {
    /// The database is down, busy or full.
    #[error("the database failed: {0}")]
    Unavailable(String),
    /// This value will never be stored or read.
    #[error("the database cannot hold or read a value: {0}")]
    Value(String),
}

pub type Result<T, E = DbError> = std::result::Result<T, E>;

/// Whether a commit waits for the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// It survives a power cut. Anything that a receipt reports is written so.
    Synced,
    /// It survives the process. Losing it only repeats some work.
    Lazy,
}

/// One connection.
pub enum Db {
    Sqlite(sqlite::Sqlite),
    Postgres(Box<postgres::Postgres>),
}

macro_rules! engine {
    ($db:expr, $engine:ident => $call:expr) => {
        match $db {
            Db::Sqlite($engine) => $call,
            Db::Postgres($engine) => $call,
        }
    };
}

impl Db {
    /// Opens or creates a SQLite store, and brings it up to date.
    pub fn sqlite(file: &Path) -> anyhow::Result<Self> {
        let db = Self::Sqlite(sqlite::Sqlite::open(file)?);
        schema::migrate(&db)?;
        Ok(db)
    }

    /// Connects to a PostgreSQL store, and brings it up to date.
    pub fn postgres(url: &str, ca: Option<&Path>) -> anyhow::Result<Self> {
        let db = Self::Postgres(Box::new(postgres::Postgres::connect(url, ca)?));
        schema::migrate(&db)?;
        Ok(db)
    }

    /// Whether other collectors may be using this store.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// Runs a statement and returns how many rows it changed.
    pub fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        engine!(self, engine => engine.execute(sql, params))
    }

    /// Runs a statement once for each row, in one round trip, and says which changed anything.
    pub fn execute_each<'a, const N: usize>(
        &self,
        sql: &str,
        rows: impl IntoIterator<Item = [Value<'a>; N]>,
    ) -> Result<Vec<bool>> {
        engine!(self, engine => engine.execute_each(sql, rows))
    }

    /// Streams a query's rows. `visit` must not use this connection.
    pub fn each<T: FromRow, E: From<DbError>>(
        &self,
        sql: &str,
        params: &[Value],
        mut visit: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        engine!(self, engine => engine.each(sql, params, |mut row| visit(T::from_row(&mut row)?)))
    }

    /// A query's rows.
    pub fn all<T: FromRow>(&self, sql: &str, params: &[Value]) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.each(sql, params, |row| {
            rows.push(row);
            Ok::<_, DbError>(())
        })?;
        Ok(rows)
    }

    /// The row of a query that has at most one.
    pub fn optional<T: FromRow>(&self, sql: &str, params: &[Value]) -> Result<Option<T>> {
        Ok(self.all(sql, params)?.pop())
    }

    /// The row of a query that has exactly one.
    pub fn one<T: FromRow>(&self, sql: &str, params: &[Value]) -> Result<T> {
        self.optional(sql, params)?.ok_or_else(|| DbError::Value(format!("no row for `{sql}`")))
    }

    /// Commits all that `work` does, or nothing. No other transaction that names one of `locks`
    /// runs meanwhile, in any collector.
    pub fn transaction<T, E: From<DbError>>(
        &self,
        durability: Durability,
        locks: &[&str],
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let begun = match self {
            Self::Sqlite(sqlite) => sqlite.begin(durability),
            Self::Postgres(postgres) => postgres.begin(durability, locks),
        };
        let outcome = begun.map_err(E::from).and_then(|()| work()).and_then(|value| {
            self.script("COMMIT")?;
            Ok(value)
        });
        if outcome.is_err() {
            // This fails only where the engine has already rolled back.
            let _ = self.script("ROLLBACK");
        }
        outcome
    }

    /// Replaces a connection that the server has closed.
    pub fn reconnect(&mut self) -> Result<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(postgres) => postgres.reconnect(),
        }
    }

    fn script(&self, sql: &str) -> Result<()> {
        engine!(self, engine => engine.script(sql))
    }
}
