//! Brings the schema up to date, under a lock, so that replicas can start together.
//!
//! DDL does not roll back, so a migration that was interrupted runs again from its first statement. Each statement
//! must therefore be idempotent, or an `ALTER TABLE` that adds or drops a named column, index or constraint.
//! A statement ends with a semicolon at the end of a line, and a comment has a line of its own.

use std::{collections::HashMap, time::Duration};

use mysql_async::{Conn, Error, Row, prelude::Queryable};
use ring::digest::{SHA256, digest};
use tokio::time::timeout;

use super::{Mysql, requirements::UnsafeServerError};

const MIGRATIONS: &[(&str, &str)] = &[
    ("0001_sales", include_str!("migrations/0001_sales.sql")),
    ("0002_webhooks", include_str!("migrations/0002_webhooks.sql")),
    ("0003_entrance", include_str!("migrations/0003_entrance.sql")),
    ("0004_payments", include_str!("migrations/0004_payments.sql")),
    ("0005_expiry_grace", include_str!("migrations/0005_expiry_grace.sql")),
    ("0006_webhook_status", include_str!("migrations/0006_webhook_status.sql")),
    ("0007_deployment", include_str!("migrations/0007_deployment.sql")),
];

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const LOCK_WAIT_S: u32 = 60;

/// Applied like a migration, but never recorded. `checksum` is NULL in the rows that version 0.1.0 wrote.
const CREATE_MIGRATIONS_TABLE: &str = "
    CREATE TABLE IF NOT EXISTS schema_migrations (name VARCHAR(64) NOT NULL PRIMARY KEY);
    ALTER TABLE schema_migrations ADD COLUMN checksum CHAR(64) CHARACTER SET ascii;";

/// Server errors that end without a change to the settings or the schema.
const TRANSIENT_ERROR_CODES: &[&[u16]] = &[
    // Out of disk space, memory or threads.
    &[1021, 1037, 1041, 1135],
    // A connection limit of the server or the account; a host that `max_connect_errors` has blocked.
    &[1040, 1203, 1226, 1129],
    // A Galera node that is not synced; a shutdown; `offline_mode`; ProxySQL without a backend.
    &[1047, 1053, 3032, 9001],
    // A failed handshake or name lookup; network errors and timeouts.
    &[1042, 1043, 1152, 1158, 1159, 1160, 1161, 4031],
    // A killed query or connection.
    &[1317, 1927, 3169],
    // A lock wait timeout; deadlocks; a commit that Galera or Group Replication rolled back.
    &[1205, 1213, 3058, 1180, 3100, 3101],
    // A read-only server or transaction.
    &[1290, 1792, 1836],
];

/// What a repeated `ALTER TABLE` fails with: a duplicate column, index or constraint, or one that is already dropped.
/// MySQL has no `IF NOT EXISTS` for these. The statement is atomic, so all of its clauses have been applied.
const ALREADY_APPLIED_ERROR_CODES: [u16; 7] = [1060, 1061, 1826, 3822, 1091, 3821, 3940];

#[derive(Debug, thiserror::Error)]
pub enum MigrationError {
    /// Worth trying again.
    #[error("MySQL cannot be reached: {0}")]
    Unreachable(String),
    #[error("MySQL refused: {0}")]
    Refused(String),
    #[error(transparent)]
    UnsafeServer(#[from] UnsafeServerError),
    #[error("migration {name} was applied with checksum {stored}, but has checksum {expected} in this build")]
    ChecksumMismatch { name: &'static str, stored: String, expected: String },
}

impl From<Error> for MigrationError {
    fn from(error: Error) -> Self {
        let is_transient = |code| TRANSIENT_ERROR_CODES.iter().any(|codes| codes.contains(&code));
        match error {
            Error::Server(error) if !is_transient(error.code) => Self::Refused(error.message),
            error => Self::Unreachable(error.to_string()),
        }
    }
}

impl Mysql {
    /// Returns the names of the migrations that it ran.
    pub async fn migrate(&self) -> Result<Vec<&'static str>, MigrationError> {
        let (mut conn, applied) = self.connect_and_read_migrations().await?;
        applied.verify_checksums()?;
        let mut ran = Vec::new();
        if !MIGRATIONS.iter().all(|(name, _)| applied.get_checksum(name).is_some()) {
            // The lock ends with the connection.
            let lock = format!("SELECT GET_LOCK(LEFT(CONCAT('doorbuster.', DATABASE()), 64), {LOCK_WAIT_S})");
            if conn.query_first(lock).await? != Some(Some(true)) {
                return Err(MigrationError::Unreachable("another replica is still migrating".into()));
            }
            ran = apply_pending_migrations(&mut conn).await?;
        }
        conn.disconnect().await?;
        Ok(ran)
    }

    /// Compares the checksums of the applied migrations with this build's, and writes nothing.
    pub async fn verify_migrations(&self) -> Result<(), MigrationError> {
        self.connect_and_read_migrations().await?.1.verify_checksums()
    }

    async fn connect_and_read_migrations(&self) -> Result<(Conn, AppliedMigrations), MigrationError> {
        let to_timeout_error = |operation: &str| {
            MigrationError::Unreachable(format!("{operation} timed out after {} ms", CONNECT_TIMEOUT.as_millis()))
        };
        let mut conn = timeout(CONNECT_TIMEOUT, self.connect()).await.map_err(|_| to_timeout_error("connecting"))??;
        let applied = timeout(CONNECT_TIMEOUT, AppliedMigrations::read(&mut conn)).await;
        Ok((conn, applied.map_err(|_| to_timeout_error("reading schema_migrations"))??))
    }
}

/// The rows of `schema_migrations`: checksums by migration name. A later version's rows are ignored.
struct AppliedMigrations(HashMap<String, Option<String>>);

impl AppliedMigrations {
    async fn read(conn: &mut Conn) -> Result<Self, Error> {
        const NO_SUCH_TABLE: u16 = 1146;
        // `*`, because the `checksum` column may not exist yet.
        let rows: Vec<Row> = match conn.query("SELECT * FROM schema_migrations").await {
            Err(Error::Server(error)) if error.code == NO_SUCH_TABLE => Vec::new(),
            rows => rows?,
        };
        let get_text = |row: &Row, column: &str| row.get_opt::<String, _>(column)?.ok();
        Ok(Self(rows.iter().filter_map(|row| Some((get_text(row, "name")?, get_text(row, "checksum")))).collect()))
    }

    fn get_checksum(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_deref()
    }

    fn verify_checksums(&self) -> Result<(), MigrationError> {
        for &(name, sql) in MIGRATIONS {
            let expected = compute_checksum(sql);
            if let Some(stored) = self.get_checksum(name).filter(|stored| *stored != expected) {
                return Err(MigrationError::ChecksumMismatch { name, stored: stored.into(), expected });
            }
        }
        Ok(())
    }
}

pub(super) async fn pending(conn: &mut Conn) -> Result<Vec<(&'static str, &'static str)>, Error> {
    let applied = AppliedMigrations::read(conn).await?;
    Ok(MIGRATIONS.iter().copied().filter(|(name, _)| !applied.0.contains_key(*name)).collect())
}

/// Also records the checksum of each applied migration that has none. `conn` must hold the migration lock.
async fn apply_pending_migrations(conn: &mut Conn) -> Result<Vec<&'static str>, MigrationError> {
    execute_script(conn, CREATE_MIGRATIONS_TABLE).await?;
    // The previous holder of the lock may have been another build.
    let applied = AppliedMigrations::read(conn).await?;
    applied.verify_checksums()?;
    let mut ran = Vec::new();
    for &(name, sql) in MIGRATIONS.iter().filter(|(name, _)| applied.get_checksum(name).is_none()) {
        if !applied.0.contains_key(name) {
            execute_script(conn, sql).await?;
            ran.push(name);
        }
        let record = "REPLACE INTO schema_migrations (name, checksum) VALUES (?, ?)";
        conn.exec_drop(record, (name, compute_checksum(sql))).await?;
    }
    Ok(ran)
}

async fn execute_script(conn: &mut Conn, sql: &str) -> Result<(), Error> {
    for statement in split_statements(sql) {
        match conn.query_drop(&statement).await {
            Err(Error::Server(error))
                if statement.starts_with("ALTER TABLE") && ALREADY_APPLIED_ERROR_CODES.contains(&error.code) => {}
            result => result?,
        }
    }
    Ok(())
}

fn split_statements(sql: &str) -> Vec<String> {
    let lines = sql.lines().map(str::trim).filter(|line| !line.starts_with("--"));
    let code: String = lines.flat_map(|line| [line, "\n"]).collect();
    code.split(";\n").map(str::trim).filter(|statement| !statement.is_empty()).map(String::from).collect()
}

/// The SHA-256 of `sql` with LF line endings, so that a checkout with CRLF builds the same checksums.
fn compute_checksum(sql: &str) -> String {
    hex::encode(digest(&SHA256, sql.replace("\r\n", "\n").as_bytes()))
}

#[cfg(test)]
mod tests {
    use mysql_async::ServerError;

    use super::*;

    /// Append a migration when it is released. To change the schema, add a migration: never change a checksum here.
    const RELEASED_CHECKSUMS: &[(&str, &str)] = &[
        ("0001_sales", "110f26cf36e633c895dce43cdd6da56dac62ba7bcdb07701ca9bf6527346f62c"),
        ("0002_webhooks", "2a0cbe67844de6533e3b103af3fb901c917250dc949a79423fbb8d689ca68f5e"),
        ("0003_entrance", "f07eafb53d645e7ff20e5f7e32394a6a2929e33d8e27fb22754103e77b2270bf"),
    ];

    #[test]
    fn released_migrations_are_unchanged() {
        for (index, &expected) in RELEASED_CHECKSUMS.iter().enumerate() {
            let (name, sql) = MIGRATIONS[index];
            assert_eq!((name, compute_checksum(sql).as_str()), expected);
        }
    }

    #[test]
    fn crlf_is_equivalent_to_lf() {
        for (_, sql) in MIGRATIONS {
            let crlf_sql = sql.replace("\r\n", "\n").replace('\n', "\r\n");
            assert_eq!(compute_checksum(&crlf_sql), compute_checksum(sql));
            assert_eq!(split_statements(&crlf_sql), split_statements(sql));
        }
    }

    /// Two statements sent as one would lose the second whenever the first is already applied.
    #[test]
    fn every_statement_is_split_off() {
        for (name, sql) in MIGRATIONS {
            for statement in split_statements(sql) {
                assert!(!statement.contains(';'), "{name} has a semicolon inside a line: {statement}");
            }
        }
    }

    #[test]
    fn only_transient_errors_are_retried() {
        let is_retried = |code| {
            let error = Error::Server(ServerError { code, message: String::new(), state: String::new() });
            matches!(error.into(), MigrationError::Unreachable(_))
        };
        assert_eq!([1047, 1129, 1203, 1213, 1226, 3032].map(is_retried), [true; 6]);
        // Access denied to the database, the server or a table; an unknown database; a syntax error.
        assert_eq!([1044, 1045, 1142, 1049, 1064].map(is_retried), [false; 5]);
    }
}
