//! Questions about the MySQL server's own set-up. Unlike all other calls, these keep the server's words on failure.

use std::time::Duration;

use anyhow::anyhow;
use mysql_async::{Conn, Error, prelude::Queryable};
use tokio::time::timeout;

use super::{Mysql, ServerVariables, migrate::pending, pool::is_mariadb, sql::NOW_MS};
use crate::model::Timestamp;

const LIMIT: Duration = Duration::from_secs(10);

pub struct ServerFacts {
    pub is_mariadb: bool,
    pub variables: ServerVariables,
    /// The limit in effect for this account, or 0 for none. MariaDB uses -1 to admit administrators only.
    pub max_user_connections: i64,
    pub pending_migrations: Vec<&'static str>,
    /// Why this user cannot read the binlog, if so.
    pub binlog_refusal: Option<String>,
    pub clock_ahead_ms: i64,
}

impl Mysql {
    pub async fn inspect(&self) -> anyhow::Result<ServerFacts> {
        let asking = async {
            let mut conn = self.connect().await?;
            let sent = Timestamp::now();
            let clock = Timestamp::from_ms(conn.query_first(format!("SELECT {NOW_MS}")).await?.unwrap_or(0));
            Ok::<_, Error>(ServerFacts {
                clock_ahead_ms: clock.ms_outside(sent, Timestamp::now()),
                is_mariadb: is_mariadb(&conn),
                variables: ServerVariables::read(&mut conn).await?,
                max_user_connections: conn.query_first("SELECT @@max_user_connections").await?.unwrap_or(0),
                pending_migrations: pending(&mut conn).await?.into_iter().map(|(name, _)| name).collect(),
                binlog_refusal: binlog_refusal(&mut conn).await?,
            })
        };
        Ok(timeout(LIMIT, asking).await.map_err(|_| anyhow!("no answer in {} s", LIMIT.as_secs()))??)
    }
}

async fn binlog_refusal(conn: &mut Conn) -> Result<Option<String>, Error> {
    match conn.query_drop("SHOW BINARY LOGS; SHOW BINLOG EVENTS LIMIT 1").await {
        Err(Error::Server(error)) => Ok(Some(error.message)),
        other => other.map(|()| None),
    }
}
