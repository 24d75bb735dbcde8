//! One pooled connection in use, with a timeout on every step.

use std::time::Duration;

use mysql_async::{Conn, Row, Value, prelude::Queryable};
use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use super::{IdleConnection, Lane, Mysql, is_mariadb};
use crate::{
    model::Unavailable,
    mysql::sql::{Fields, Statements},
};

pub struct Session {
    mysql: Mysql,
    lane: Lane,
    /// How long one step may take.
    pub limit: Duration,
    began: Instant,
    checked_at: Instant,
    /// Taken for the length of each step, so that one that fails or is cancelled takes the connection with it.
    conn: Option<Conn>,
    pub in_transaction: bool,
    _permit: OwnedSemaphorePermit,
}

impl Session {
    pub(super) fn new(mysql: Mysql, lane: Lane, conn: Conn, checked_at: Instant, permit: OwnedSemaphorePermit) -> Self {
        let limit = lane.bounds().1;
        Self {
            mysql,
            lane,
            limit,
            began: Instant::now(),
            checked_at,
            conn: Some(conn),
            in_transaction: false,
            _permit: permit,
        }
    }

    /// Hands each row to `visit` with the index of its statement, as it arrives.
    pub async fn stream(
        &mut self,
        statements: &Statements,
        mut visit: impl FnMut(usize, &mut Fields) -> Option<()>,
    ) -> Result<(), Unavailable> {
        let mut conn = self.conn.take().ok_or(Unavailable::Mysql)?;
        let mut readable = true;
        let step = async {
            let mut results = conn.query_iter(statements.text.as_str()).await?;
            for index in 0..statements.count {
                results.for_each(|row: Row| readable &= visit(index, &mut row.into()).is_some()).await?;
            }
            results.drop_result().await
        };
        self.mysql.run_step(self.lane, self.limit, Box::pin(step)).await?;
        self.conn = Some(conn);
        if !readable {
            tracing::error!("a row in MySQL is not as this version writes it");
            return Err(Unavailable::Unreadable);
        }
        Ok(())
    }

    pub async fn query<T>(
        &mut self,
        sql: String,
        mut read: impl FnMut(&mut Fields) -> Option<T>,
    ) -> Result<Vec<T>, Unavailable> {
        let mut rows = Vec::new();
        self.stream(&Statements { text: sql, count: 1 }, |_, fields| read(fields).map(|row| rows.push(row))).await?;
        Ok(rows)
    }

    pub async fn execute(&mut self, sql: String) -> Result<u64, Unavailable> {
        self.query(sql, |_| Some(())).await?;
        Ok(self.conn.as_ref().map_or(0, Conn::affected_rows))
    }

    /// Sends `statements`, which must end with the commit.
    pub async fn finish(&mut self, statements: &Statements) -> Result<(), Unavailable> {
        self.stream(statements, |_, _| Some(())).await?;
        self.in_transaction = false;
        Ok(())
    }

    pub fn note_write(&self) {
        self.mysql.0.health.record_write(self.began.into_std());
    }

    /// Inserts many rows through prepared statements. `insert` ends with `VALUES`.
    pub async fn insert<const N: usize>(
        &mut self,
        insert: &str,
        mut rows: impl ExactSizeIterator<Item = [Value; N]> + Send,
    ) -> Result<(), Unavailable> {
        let mut conn = self.conn.take().ok_or(Unavailable::Mysql)?;
        let statement = |rows: usize| format!("{insert} {}", vec![format!("({})", ["?"; N].join(",")); rows].join(","));
        let step = async {
            if is_mariadb(&conn) {
                return conn.exec_batch(statement(1), rows.map(Vec::from)).await;
            }
            // MySQL has no bulk protocol. Sizes are powers of two, so that a few statements serve every batch.
            while rows.len() > 0 {
                let size = 1 << rows.len().ilog2().min(9);
                conn.exec_drop(statement(size), rows.by_ref().take(size).flatten().collect::<Vec<_>>()).await?;
            }
            Ok(())
        };
        self.mysql.run_step(self.lane, self.limit, Box::pin(step)).await?;
        self.conn = Some(conn);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(conn) = self.conn.take().filter(|_| !self.in_transaction) {
            self.mysql.0.pools[self.lane as usize]
                .idle
                .lock()
                .push(IdleConnection { conn, checked_at: self.checked_at });
        }
    }
}
