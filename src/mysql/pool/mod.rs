//! Connections to MySQL, in separate bounded lanes, with a time limit on every step.
//!
//! mysql_async's own pool has no time-outs and takes back connections that are stuck in a query. Here a connection
//! is reused only if its last step ended well and it has no open transaction.

mod connector;
mod failures;
mod options;
mod session;
mod verification;

use std::{sync::Arc, time::Duration};

use mysql_async::{Conn, Error, prelude::Queryable};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, watch},
    time::{Instant, timeout},
};

pub use self::session::Session;
use self::{
    connector::Connector,
    failures::{Failure, ServerHealth},
    options::build_options,
};
use super::sql::Fields;
use crate::{config, model::Unavailable, telemetry::metrics};

/// Well below the session's `wait_timeout`, and the idle time-outs of proxies.
const MAX_IDLE: Duration = Duration::from_secs(30);
/// A connection is checked before use if its last check is older than this. Reads alone would never reveal that its
/// server has been demoted.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);
const TIMEOUT_CAUSE: &str = "no answer in time";

/// Each kind of work has its own connections, so that polling or an export cannot starve the writer.
#[derive(Clone, Copy, Debug)]
pub enum Lane {
    Writes,
    Buyers,
    Admin,
    Background,
    Webhooks,
}

impl Lane {
    const ALL: [Lane; 5] = [Self::Writes, Self::Buyers, Self::Admin, Self::Background, Self::Webhooks];

    /// How many connections, and how long one step may take. Getting a connection is a step.
    fn bounds(self) -> (usize, Duration) {
        match self {
            Self::Writes => (12, Duration::from_secs(3)),
            Self::Buyers => (6, Duration::from_secs(1)),
            Self::Admin => (6, Duration::from_secs(3)),
            Self::Background => (4, Duration::from_secs(2)),
            Self::Webhooks => (2, Duration::from_secs(5)),
        }
    }
}

struct Pool {
    permits: Arc<Semaphore>,
    idle: Mutex<Vec<IdleConnection>>,
}

struct IdleConnection {
    conn: Conn,
    checked_at: Instant,
}

struct Shared {
    connector: Arc<Connector>,
    pools: [Pool; Lane::ALL.len()],
    health: ServerHealth,
    read_only_detected: watch::Sender<()>,
    /// When the server last failed the requirements. No connection from before then is reused.
    rejected_at: Mutex<Option<Instant>>,
}

/// A cheap handle. Nothing connects until it is used.
#[derive(Clone)]
pub struct Mysql(Arc<Shared>);

impl Mysql {
    /// Call this on the runtime that should own the connections.
    pub fn new(settings: &config::Mysql) -> anyhow::Result<Self> {
        let pool = |lane: Lane| Pool { permits: Arc::new(Semaphore::new(lane.bounds().0)), idle: Mutex::default() };
        Ok(Self(Arc::new(Shared {
            connector: Connector::new(build_options(settings)?),
            pools: Lane::ALL.map(pool),
            health: ServerHealth::new(),
            read_only_detected: watch::Sender::new(()),
            rejected_at: Mutex::default(),
        })))
    }

    /// The most connections that one replica uses: its pools, and one for the binlog reader or a migration.
    pub fn get_max_connections() -> usize {
        Lane::ALL.iter().map(|lane| lane.bounds().0).sum::<usize>() + 1
    }

    /// Says, whenever it is called, whether this replica is free of a MySQL outage.
    pub fn reachability(&self) -> impl Fn() -> Result<(), Unavailable> + use<> {
        let shared = self.0.clone();
        move || shared.health.reachable.is_up().then_some(()).ok_or(Unavailable::Mysql)
    }

    /// A connection outside the lanes.
    pub(super) async fn connect(&self) -> Result<Conn, Error> {
        self.0.connector.connect().await
    }

    pub(super) async fn session(&self, lane: Lane) -> Result<Session, Unavailable> {
        let (pool, limit) = (&self.0.pools[lane as usize], lane.bounds().1);
        let Ok(Ok(permit)) = timeout(limit, pool.permits.clone().acquire_owned()).await else {
            metrics().bounds_passed.with("mysql_connections").inc();
            return Err(Unavailable::Busy);
        };
        let IdleConnection { conn, checked_at } = match self.take_idle_connection(lane).await {
            Some(idle) => idle,
            None => IdleConnection { conn: Box::pin(self.connect_within(limit)).await?, checked_at: Instant::now() },
        };
        Ok(Session::new(self.clone(), lane, conn, checked_at, permit))
    }

    /// Changes whenever a pooled connection finds its server read-only.
    pub(super) fn subscribe_to_read_only(&self) -> watch::Receiver<()> {
        self.0.read_only_detected.subscribe()
    }

    /// One statement on a connection of its own.
    pub(super) async fn query<T>(
        &self,
        lane: Lane,
        sql: String,
        read: impl FnMut(&mut Fields) -> Option<T>,
    ) -> Result<Vec<T>, Unavailable> {
        self.session(lane).await?.query(sql, read).await
    }

    /// A new connection is used unchecked, so a read-only server to which the address still leads serves reads.
    async fn take_idle_connection(&self, lane: Lane) -> Option<IdleConnection> {
        let rejected_at = *self.0.rejected_at.lock();
        let mut idle = {
            let mut connections = self.0.pools[lane as usize].idle.lock();
            connections.retain(|idle| idle.checked_at.elapsed() < MAX_IDLE && Some(idle.checked_at) > rejected_at);
            connections.pop()?
        };
        if idle.checked_at.elapsed() > CHECK_INTERVAL {
            match timeout(CHECK_TIMEOUT, Box::pin(is_read_only(&mut idle.conn))).await {
                Ok(Ok(false)) => idle.checked_at = Instant::now(),
                result => {
                    self.close_idle_connections(matches!(result, Ok(Ok(true))));
                    return None;
                }
            }
        }
        Some(idle)
    }

    /// Any failure, a rejected login too, means that the server is unreachable.
    async fn connect_within(&self, limit: Duration) -> Result<Conn, Unavailable> {
        match timeout(limit, self.connect_and_verify()).await {
            Ok(Ok(conn)) => return Ok(conn),
            Ok(Err(error)) => self.0.health.reachable.failed(error),
            Err(_) => self.0.health.reachable.failed(TIMEOUT_CAUSE),
        }
        Err(Unavailable::Mysql)
    }

    async fn run_step<T>(
        &self,
        lane: Lane,
        limit: Duration,
        step: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Unavailable> {
        let sent_at = Instant::now().into_std();
        let (failure, cause) = match timeout(limit, step).await {
            Ok(Ok(value)) => {
                self.0.health.record_response(sent_at);
                return Ok(value);
            }
            Ok(Err(error)) => (Failure::classify(&error), error.to_string()),
            Err(_) => (Failure::Timeout, TIMEOUT_CAUSE.into()),
        };
        self.0.health.record_failure(failure, lane, sent_at, cause);
        // After a restart or a failover the idle connections are stale too. After a timeout their checks decide.
        if matches!(failure, Failure::Disconnected | Failure::ReadOnly) {
            self.close_idle_connections(failure == Failure::ReadOnly);
        }
        Err(if failure == Failure::LockWait { Unavailable::Busy } else { Unavailable::Mysql })
    }

    fn close_idle_connections(&self, is_read_only: bool) {
        self.0.pools.iter().for_each(|pool| pool.idle.lock().clear());
        if is_read_only {
            self.0.read_only_detected.send_replace(());
        }
    }
}

/// Depending on the server's version, these variables are numbers or words.
pub(super) async fn is_read_only(conn: &mut Conn) -> Result<bool, Error> {
    let sql = "SELECT CONCAT(@@read_only) NOT IN ('0', 'OFF') OR CONCAT(@@innodb_read_only) NOT IN ('0', 'OFF')";
    Ok(conn.query_first(sql).await? == Some(true))
}

/// MariaDB's versions run from 10; MySQL's go from 9 straight to the year.
pub(super) fn is_mariadb(conn: &Conn) -> bool {
    (10..26).contains(&conn.server_version().0)
}
