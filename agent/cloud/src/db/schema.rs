//! The store's version, and the steps from one to the next.

use anyhow::bail;

use super::{Db, Durability, Result, params};

/// Step `n` takes a store from version `n` to `n + 1`. A released step is never edited.
const STEPS: &[&str] = &[include_str!("schema-1.sql")];

/// The version that this release writes.
const VERSION: u64 = STEPS.len() as u64;

/// Runs the missing steps in one transaction. Refuses a newer store before writing to it.
pub fn migrate(db: &Db) -> anyhow::Result<()> {
    if checked_version(db)? == VERSION {
        return Ok(());
    }
    db.transaction(Durability::Synced, &["/schema"], || {
        // Another collector may have got the lock first.
        for step in STEPS.iter().skip(checked_version(db)? as usize) {
            db.script(&step.replace("SERIAL_KEY", serial_key(db)))?;
        }
        db.execute("UPDATE store SET version = ?1", &params![VERSION])?;
        let id = uuid::Uuid::new_v4();
        db.execute("UPDATE store SET id = ?1 WHERE id IS NULL", &params![id])?;
        Ok(())
    })
}

fn checked_version(db: &Db) -> anyhow::Result<u64> {
    let version = version(db)?;
    if version > VERSION {
        bail!(
            "the store has version {version}, and this release reads up to {VERSION}; it was left \
             untouched\nfix: run the newer rooivalk-cloud that wrote it"
        );
    }
    Ok(version)
}

fn version(db: &Db) -> Result<u64> {
    let find_table = match db {
        Db::Sqlite(_) => "SELECT count(*) FROM sqlite_schema WHERE name = 'store'",
        Db::Postgres(_) => {
            "SELECT count(*) FROM pg_tables WHERE tablename = 'store' AND schemaname = current_schema()"
        }
    };
    if db.one(find_table, &[])? { db.one("SELECT version FROM store", &[]) } else { Ok(0) }
}

fn serial_key(db: &Db) -> &'static str {
    match db {
        Db::Sqlite(_) => "INTEGER PRIMARY KEY",
        Db::Postgres(_) => "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_store_is_refused_untouched() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("store.db");
        Db::sqlite(&file).unwrap().execute("UPDATE store SET version = version + 1", &[]).unwrap();
        let before = std::fs::read(&file).unwrap();

        let refusal = Db::sqlite(&file).err().unwrap();

        assert!(refusal.to_string().contains("run the newer rooivalk-cloud"), "{refusal}");
        assert_eq!(std::fs::read(&file).unwrap(), before);
    }
}
