//! Reads MySQL's binlog for outside edits of `sale_items.total`. An event only ever means "look now".
//!
//! No position is kept: reading starts at the log's end, and whoever starts it looks once. So a restart, a purged log
//! and a failover to another server are all the same case.

use std::time::Duration;

use futures_util::StreamExt;
use mysql_async::{
    BinlogStream, BinlogStreamRequest, Error, Row,
    binlog::{
        EventType,
        events::{Event, EventData, RowsEventData},
    },
    prelude::Queryable,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use super::{
    Lane, Mysql,
    pool::is_read_only,
    sql::{Fields, Statements},
};
use crate::model::{SaleId, Unavailable};

const TABLE: &str = "sale_items";
/// Places in the table. The log names columns only with `binlog_row_metadata = FULL`.
const TOTAL: usize = 2;
const ANNOUNCED: usize = 3;

/// An idle log sends a heartbeat each second. MariaDB would otherwise rewrite its own events for an old replica.
const SET_UP: &str = "SET @master_heartbeat_period = 1000000000, @mariadb_slave_capability = 4";
const LONGEST_SILENCE: Duration = Duration::from_secs(4);
/// How long a stream from a read-only server is kept before the address is tried again.
const READ_ONLY_LIFETIME: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum BinlogError {
    /// The log is off, or the account may not read it.
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    Broken(String),
}

impl From<Error> for BinlogError {
    fn from(error: Error) -> Self {
        const ACCESS_DENIED: u16 = 1045;
        const PRIVILEGE_NEEDED: u16 = 1227;
        const NO_BINARY_LOGGING: u16 = 1381;
        match error {
            Error::Server(error) if matches!(error.code, ACCESS_DENIED | PRIVILEGE_NEEDED | NO_BINARY_LOGGING) => {
                Self::Unreadable(error.message)
            }
            error => Self::Broken(error.to_string()),
        }
    }
}

async fn bounded<T>(step: impl Future<Output = Result<T, BinlogError>>) -> Result<T, BinlogError> {
    timeout(LONGEST_SILENCE, step).await.unwrap_or_else(|_| Err(BinlogError::Broken("no answer in time".into())))
}

pub struct Binlog {
    stream: BinlogStream,
    database: String,
    mysql: Mysql,
    opened_at: Instant,
    read_only_detected: watch::Receiver<()>,
}

impl Mysql {
    pub async fn binlog(&self) -> Result<Binlog, BinlogError> {
        let mut binlog = bounded(async {
            let mut read_only_detected = self.subscribe_to_read_only();
            let mut conn = self.connect().await?;
            if is_read_only(&mut conn).await? {
                read_only_detected.mark_changed();
            }
            // The one way to find the log's end that MariaDB and MySQL 8.4 both have.
            let mut files: Vec<Row> = conn.query("SHOW BINARY LOGS").await?;
            let end = files.pop().map(Fields::from).and_then(|mut file| file.get::<Vec<u8>>().zip(file.get()));
            let (file, position) = end.ok_or_else(|| BinlogError::Unreadable("the server lists no binlog".into()))?;
            conn.query_drop(SET_UP).await?;
            let database = conn.opts().db_name().unwrap_or_default().to_owned();
            // A server hangs up on a reader when another comes with the same id. Real replicas have small ones.
            let request = BinlogStreamRequest::new(rand::random_range(1 << 31..=u32::MAX));
            let stream = conn.get_binlog_stream(request.with_filename(&file).with_pos(position)).await?;
            Ok(Binlog { stream, database, mysql: self.clone(), opened_at: Instant::now(), read_only_detected })
        })
        .await?;
        // A refusal comes in place of the first event.
        binlog.next_event().await?;
        Ok(binlog)
    }

    /// The unsettled sales with a total that differs from the one last announced.
    ///
    /// It reads uncommitted rows, because a transaction is in the binlog a moment before its commit can be seen.
    pub async fn edited_sales(&self) -> Result<Vec<SaleId>, Unavailable> {
        let mut statements = Statements::default();
        statements.add("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED").add(
            "SELECT DISTINCT sale_id FROM sale_states JOIN sale_items USING (sale_id) \
             WHERE NOT settled AND NOT deleted AND total <> announced",
        );
        let (mut session, mut sales) = (self.session(Lane::Background).await?, Vec::new());
        session.stream(&statements, |_, fields| fields.parse().map(|sale| sales.push(sale))).await?;
        Ok(sales)
    }
}

impl Binlog {
    /// Waits for an event that may be an outside edit, or for the stream to be reopened, which can skip one.
    ///
    /// A demoted server keeps sending heartbeats, so a stream from a read-only server is reopened periodically.
    pub async fn next_edit(&mut self) -> Result<(), BinlogError> {
        let mut read_only_detected = self.read_only_detected.clone();
        let reopen_at = self.opened_at + READ_ONLY_LIFETIME;
        let reopen_due = async {
            let _ = read_only_detected.changed().await;
            sleep_until(reopen_at).await;
        };
        tokio::select! {
            result = self.read_until_edit() => return result,
            () = reopen_due => {}
        }
        *self = self.mysql.binlog().await?;
        Ok(())
    }

    async fn read_until_edit(&mut self) -> Result<(), BinlogError> {
        loop {
            let event = self.next_event().await?;
            if self.may_be_edit(&event) {
                return Ok(());
            }
        }
    }

    async fn next_event(&mut self) -> Result<Event, BinlogError> {
        let closed = || BinlogError::Broken("the server ended the stream".into());
        bounded(async { Ok(self.stream.next().await.ok_or_else(closed)??) }).await
    }

    /// Nearly all of the log is inserted orders, which are passed over by their header.
    fn may_be_edit(&self, event: &Event) -> bool {
        use EventType::{QUERY_EVENT, UPDATE_ROWS_EVENT, UPDATE_ROWS_EVENT_V1};
        if !matches!(event.header().event_type(), Ok(QUERY_EVENT | UPDATE_ROWS_EVENT | UPDATE_ROWS_EVENT_V1)) {
            return false;
        }
        match event.read_data() {
            Ok(Some(EventData::RowsEvent(rows))) => self.changes_total_alone(&rows),
            // With `binlog_format = MIXED`, MariaDB's default, an edit is logged as its text. Our writes never are.
            Ok(Some(EventData::QueryEvent(statement))) => {
                let text = statement.query();
                text.contains(TABLE) && (statement.schema() == self.database || text.contains(&self.database))
            }
            _ => false,
        }
    }

    /// Our own writes set `announced` together with `total`. With a minimal row image, only changed columns are there.
    fn changes_total_alone(&self, rows: &RowsEventData) -> bool {
        let Some(table) = self.stream.get_tme(rows.table_id()) else { return false };
        if table.table_name_raw() != TABLE.as_bytes() || table.database_name_raw() != self.database.as_bytes() {
            return false;
        }
        let place = |column| rows.columns_after_image()?.iter_ones().position(|logged| logged == column);
        let (total, announced) = (place(TOTAL), place(ANNOUNCED));
        rows.rows(table).any(|row| match row {
            Ok((_, Some(after))) => total.map(|at| after.as_ref(at)) != announced.map(|at| after.as_ref(at)),
            _ => true,
        })
    }
}
