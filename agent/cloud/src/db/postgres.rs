//! The PostgreSQL engine.

use std::cell::RefCell;
use std::collections::HashMap;
use std::error::Error;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use anyhow::Context;
use bytes::BytesMut;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Runtime;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{DbError, Durability, Result, Row, Value};
use crate::net;

/// Statements sent before the first answer is awaited.
const PIPELINE: usize = 256;
/// How long a silent server, or a collector that stalled while holding locks, is waited for.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Postgres {
    config: Config,
    tls: MakeRustlsConnect,
    client: Client,
    statements: RefCell<HashMap<String, Statement>>,
    runtime: Runtime,
}

impl Postgres {
    pub fn connect(url: &str, ca: Option<&Path>) -> anyhow::Result<Self> {
        let config = configure(url)?;
        let tls = MakeRustlsConnect::new(net::tls(ca, None)?);
        let runtime = net::runtime()?;
        let client = dial(&runtime, &config, &tls)?;
        Ok(Self { config, tls, client, statements: RefCell::default(), runtime })
    }

    pub fn reconnect(&mut self) -> Result<()> {
        self.client = dial(&self.runtime, &self.config, &self.tls)?;
        self.statements.get_mut().clear();
        Ok(())
    }

    pub fn begin(&self, durability: Durability, locks: &[&str]) -> Result<()> {
        self.script(match durability {
            Durability::Synced => "BEGIN ISOLATION LEVEL READ COMMITTED",
            Durability::Lazy => {
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = off"
            }
        })?;
        if locks.is_empty() {
            return Ok(());
        }
        // Everyone locks in one order, so no two can wait for each other.
        let statement = self.prepare(
            "SELECT pg_advisory_xact_lock(key) FROM (
                 SELECT hashtextextended('rooivalk/' || name, 0) AS key
                 FROM unnest(?1::text[]) AS name ORDER BY 1) AS keys",
        )?;
        self.runtime.block_on(self.client.execute(&statement, &[&locks]))?;
        Ok(())
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        Ok(self.runtime.block_on(self.client.batch_execute(sql))?)
    }

    pub fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        let statement = self.prepare(sql)?;
        Ok(self.runtime.block_on(self.client.execute_raw(&statement, params))?)
    }

    pub fn execute_each<'a, const N: usize>(
        &self,
        sql: &str,
        rows: impl IntoIterator<Item = [Value<'a>; N]>,
    ) -> Result<Vec<bool>> {
        let statement = self.prepare(sql)?;
        let calls = stream::iter(rows).map(|row| self.client.execute_raw(&statement, row));
        let changes = calls.buffered(PIPELINE).map_ok(|changed| changed > 0);
        Ok(self.runtime.block_on(changes.try_collect())?)
    }

    pub fn each<E: From<DbError>>(
        &self,
        sql: &str,
        params: &[Value],
        mut visit: impl FnMut(Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let statement = self.prepare(sql)?;
        let rows = self.runtime.block_on(self.client.query_raw(&statement, params));
        let mut rows = pin!(rows.map_err(DbError::from)?);
        while let Some(row) = self.runtime.block_on(rows.try_next()).map_err(DbError::from)? {
            let columns = (0..row.len()).map(|index| Ok(row.try_get(index)?));
            visit(Row(columns.collect::<Result<Vec<_>>>()?.into_iter()))?;
        }
        Ok(())
    }

    fn prepare(&self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statements.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.runtime.block_on(self.client.prepare(&sql.replace('?', "$")))?;
        self.statements.borrow_mut().insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }
}

fn configure(url: &str) -> anyhow::Result<Config> {
    // Certificates are always verified, so libpq's stricter modes mean the same as `require`.
    let url = url.replace("sslmode=verify-full", "sslmode=require");
    let url = url.replace("sslmode=verify-ca", "sslmode=require");
    let mut config: Config = url.parse().context(
        "cannot read --database\nfix: write it as postgres://USER@HOST/DATABASE, \
         with the password in PGPASSWORD",
    )?;
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_ssl_mode() == SslMode::Prefer {
        let is_remote = |host: &Host| matches!(host, Host::Tcp(name) if !net::is_loopback(name));
        let remote = config.get_hosts().iter().any(is_remote);
        config.ssl_mode(if remote { SslMode::Require } else { SslMode::Disable });
    }
    config.application_name("rooivalk-cloud").connect_timeout(PATIENCE);
    config.tcp_user_timeout(PATIENCE).keepalives_idle(PATIENCE);
    Ok(config)
}

fn dial(runtime: &Runtime, config: &Config, tls: &MakeRustlsConnect) -> Result<Client> {
    runtime.block_on(async {
        let (client, connection) = config.connect(tls.clone()).await?;
        tokio::spawn(connection);
        let idle_limit = format!("SET idle_in_transaction_session_timeout = '{PATIENCE:?}'");
        client.batch_execute(&idle_limit).await?;
        Ok(client)
    })
}

type Failure = Box<dyn Error + Sync + Send>;

impl ToSql for Value<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(number) => number.to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
            // A UUID has the same binary form as its 16 bytes.
            Self::Bytes(bytes) => bytes.as_ref().to_sql(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value<'static> {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Failure> {
        Ok(match *kind {
            Type::INT8 => Self::Integer(i64::from_sql(kind, raw)?),
            Type::INT4 => Self::Integer(i32::from_sql(kind, raw)?.into()),
            Type::TEXT => Self::Text(String::from_sql(kind, raw)?.into()),
            _ => Self::Bytes(raw.to_vec().into()),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, Failure> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        [Type::INT8, Type::INT4, Type::TEXT, Type::BYTEA, Type::UUID].contains(kind)
    }
}

impl From<tokio_postgres::Error> for DbError {
    fn from(error: tokio_postgres::Error) -> Self {
        // SQLSTATE classes: data exception, integrity constraint, program limit.
        let class = error.code().and_then(|state| state.code().get(..2));
        let is_value = matches!(class, Some("22" | "23" | "54"));
        let cause = format!("{:#}", anyhow::Error::new(error));
        if is_value { Self::Value(cause) } else { Self::Unavailable(cause) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_database_needs_tls_unless_the_url_says_otherwise() {
        let mode = |url| configure(url).unwrap().get_ssl_mode();
        assert_eq!(mode("postgres://me@db.example.com/fleet"), SslMode::Require);
        assert_eq!(mode("postgres://me@db.example.com/fleet?sslmode=disable"), SslMode::Disable);
        assert_eq!(mode("postgres://me@127.0.0.1/fleet"), SslMode::Disable);
        assert_eq!(mode("postgres://me@127.0.0.1/fleet?sslmode=verify-full"), SslMode::Require);
    }
}
