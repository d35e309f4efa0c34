//! The database's tables, and how it is opened.

use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, ffi};

use crate::Fault;

/// `RVLK`.
const APPLICATION_ID: i32 = 0x5256_4c4b;

/// A commit rewrites each page that it touches, so small pages spare the card.
pub const PAGE_BYTES: u64 = 2048;

/// Step `n` takes a database from version `n` to `n + 1`. A released step never changes.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE ledger (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE packets (
        seq INTEGER PRIMARY KEY, run INTEGER NOT NULL, event_id BLOB NOT NULL,
        lane INTEGER NOT NULL, state INTEGER NOT NULL, record BLOB NOT NULL, why BLOB);
    CREATE INDEX packets_by_state ON packets (state, lane);
    CREATE TABLE ids (event_id BLOB PRIMARY KEY, seq INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE evidence (
        id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, lane INTEGER NOT NULL,
        state INTEGER NOT NULL, size INTEGER NOT NULL, sent INTEGER NOT NULL,
        media_type TEXT NOT NULL);
    CREATE INDEX evidence_by_state ON evidence (state, lane);
    CREATE TABLE parts (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);
    CREATE TABLE telemetry (
        id INTEGER PRIMARY KEY, channel INTEGER NOT NULL, trace_id BLOB NOT NULL,
        payload BLOB NOT NULL);
    CREATE INDEX telemetry_by_channel ON telemetry (channel);
    CREATE TABLE advisories (
        id INTEGER PRIMARY KEY, event_id BLOB NOT NULL UNIQUE, body BLOB NOT NULL);
    CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB NOT NULL);
"];

pub const VERSION: i64 = MIGRATIONS.len() as i64;

/// Why a database cannot be opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("it has format {0}, and this release reads up to {VERSION}")]
    Newer(i64),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

impl OpenError {
    pub fn fault(&self, path: &Path) -> Fault {
        match self {
            Self::Newer(_) => Fault::new(
                format!("{} was written by a newer release: {self}", path.display()),
                "install that release again, or move the state directory away to start afresh",
            ),
            Self::Sqlite(error) => fault(path, error),
        }
    }
}

/// A failure of SQLite, for a person.
pub fn fault(path: &Path, error: &rusqlite::Error) -> Fault {
    let fix = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => "free some disk space; no restart is needed",
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
            "give this user access to the state directory (the service runs as user rooivalk)"
        }
        _ if is_damage(error) => "run the agent, which rescues a damaged store",
        _ => "check for free space with `df`, and the card for errors with `dmesg`",
    };
    Fault::new(format!("cannot use {}: {error}", path.display()), fix)
}

/// An error that says the database holds what this code never wrote.
pub fn damage(cause: impl ToString) -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), Some(cause.to_string()))
}

pub fn is_damage(error: &rusqlite::Error) -> bool {
    use rusqlite::Error::*;
    match error {
        SqliteFailure(error, _) => {
            let unreadable = [ffi::SQLITE_IOERR_READ, ffi::SQLITE_IOERR_CORRUPTFS];
            matches!(error.code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
                || unreadable.contains(&error.extended_code.get())
        }
        FromSqlConversionFailure(..) | InvalidColumnType(..) | IntegralValueOutOfRange(..) => true,
        _ => false,
    }
}

/// The format of an open database, which is 0 if it is empty.
pub fn version(db: &Connection) -> Result<i64, OpenError> {
    let number = |pragma| db.pragma_query_value(None, pragma, |row| row.get::<_, i64>(0));
    match (number("application_id")?, number("user_version")?) {
        (0, 0) if number("schema_version")? <= 1 => Ok(0),
        (id, version) if id != i64::from(APPLICATION_ID) || version < 1 => {
            Err(damage("it is not a rooivalk store").into())
        }
        (_, version) if version > VERSION => Err(OpenError::Newer(version)),
        (_, version) => Ok(version),
    }
}

/// Opens `path` for writing and brings it up to date. An up-to-date or newer one is not written to.
pub fn open(path: &Path, checkpoint_bytes: u64) -> Result<Connection, OpenError> {
    // The first connection writes the log's index afresh, for which a full disk may have no room. It
    // can be kept in memory instead, which shuts out other readers.
    let (mut db, found) = match connect(path, "NORMAL") {
        Err(OpenError::Sqlite(rusqlite::Error::SqliteFailure(error, _)))
            if error.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE =>
        {
            connect(path, "EXCLUSIVE")
        }
        other => other,
    }?;
    if found == 0 {
        db.execute_batch(&format!("PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = FULL;"))?;
    }
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;
         PRAGMA cache_size = -1024;",
    )?;
    limit_log(&db, checkpoint_bytes)?;
    db.set_prepared_statement_cache_capacity(48);
    migrate(&mut db, found, MIGRATIONS)?;
    Ok(db)
}

fn connect(path: &Path, locking_mode: &str) -> Result<(Connection, i64), OpenError> {
    let db = Connection::open(path)?;
    // Closing must leave a damaged or newer store as it is. The log also stays, so that a start on a
    // full disk need not create it.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.pragma_update(None, "locking_mode", locking_mode)?;
    let found = version(&db)?;
    Ok((db, found))
}

/// Whether [`open`] had to shut out other readers.
pub fn is_exclusive(db: &Connection) -> bool {
    db.pragma_query_value(None, "locking_mode", |row| row.get::<_, String>(0))
        .is_ok_and(|mode| mode == "exclusive")
}

/// The log's file is kept between checkpoints, as a sync of overwritten blocks is the cheaper one.
pub fn limit_log(db: &Connection, checkpoint_bytes: u64) -> rusqlite::Result<()> {
    let (pages, kept) = (checkpoint_bytes / PAGE_BYTES, checkpoint_bytes + checkpoint_bytes / 2);
    db.execute_batch(&format!(
        "PRAGMA wal_autocheckpoint = {pages}; PRAGMA journal_size_limit = {kept};"
    ))
}

fn migrate(db: &mut Connection, found: i64, steps: &[&str]) -> rusqlite::Result<()> {
    for (version, step) in (1..).zip(steps).filter(|(version, _)| *version > found) {
        let migration = db.transaction()?;
        migration.execute_batch(step)?;
        migration.pragma_update(None, "application_id", APPLICATION_ID)?;
        migration.pragma_update(None, "user_version", version)?;
        migration.commit()?;
    }
    Ok(())
}

/// Short spellings of statements that are prepared once.
pub trait Sql {
    /// Runs a statement and returns the rows changed.
    fn run(&self, sql: &str, params: impl rusqlite::Params) -> rusqlite::Result<u64>;

    /// Every row of a query.
    fn all<T>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>>;

    /// The first row of a query, as a tuple.
    fn first<T>(&self, sql: &str, params: impl rusqlite::Params) -> rusqlite::Result<Option<T>>
    where
        T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>;
}

impl Sql for Connection {
    fn run(&self, sql: &str, params: impl rusqlite::Params) -> rusqlite::Result<u64> {
        Ok(self.prepare_cached(sql)?.execute(params)? as u64)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        self.prepare_cached(sql)?.query_map(params, read)?.collect()
    }

    fn first<T>(&self, sql: &str, params: impl rusqlite::Params) -> rusqlite::Result<Option<T>>
    where
        T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>,
    {
        self.prepare_cached(sql)?.query(params)?.next()?.map(T::try_from).transpose()
    }
}

/// The bytes of the pages in use, which is the file's size once the transaction ends.
pub fn used_bytes(db: &Connection) -> rusqlite::Result<u64> {
    let pages = |pragma| db.first::<(u32,)>(pragma, []).map(|row| row.map_or(0, |row| row.0));
    let used = pages("PRAGMA page_count")?.saturating_sub(pages("PRAGMA freelist_count")?);
    Ok(u64::from(used) * PAGE_BYTES)
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn a_migration_runs_once_and_whole_or_not_at_all() {
        let mut db = open(Path::new(":memory:"), 1 << 20).unwrap();
        let with = |step| [MIGRATIONS, &[step]].concat();
        assert!(migrate(&mut db, VERSION, &with("CREATE TABLE next (a); nonsense")).is_err());
        assert_eq!(version(&db).unwrap(), VERSION);
        migrate(&mut db, VERSION, &with("CREATE TABLE next (a)")).unwrap();
        assert_matches!(version(&db), Err(OpenError::Newer(found)) if found == VERSION + 1);
    }
}
