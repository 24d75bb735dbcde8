//! A test's own database, key prefix and channel, on servers that the whole binary shares or that are its alone.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use doorbuster::sandbox::{Mysql, Redis, Servers};
use mysql_async::consts::ColumnType;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder, Row};
use tokio::sync::OnceCell;

use super::*;

pub fn servers() -> &'static Servers {
    // The error is kept, so that a refused installation is not offered again by every test.
    static SERVERS: LazyLock<anyhow::Result<Servers>> = LazyLock::new(Servers::find_or_install);
    SERVERS.as_ref().unwrap_or_else(|error| panic!("{error:#}"))
}

#[derive(Clone)]
pub struct Stores {
    pub redis: Arc<Redis>,
    pub mysql: Arc<Mysql>,
    pub database: String,
    pub prefix: String,
    pub channel: String,
}

impl Stores {
    /// Other tests use these servers at the same time: never stop, flush or reconfigure them.
    pub async fn shared() -> Self {
        Self::on(Self::shared_redis().await, Self::shared_mysql().await).await
    }

    pub async fn private_redis() -> Self {
        Self::on(Redis::start(servers()).await.unwrap(), Self::shared_mysql().await).await
    }

    /// Starting MySQL takes seconds. A `Proxy` in front of the shared one can stage most of its faults.
    pub async fn private() -> Self {
        let (redis, mysql) = tokio::try_join!(Redis::start(servers()), Mysql::start(servers())).unwrap();
        Self::on(redis, mysql).await
    }

    pub async fn shared_redis() -> Arc<Redis> {
        static REDIS: OnceCell<Arc<Redis>> = OnceCell::const_new();
        REDIS.get_or_init(async || Redis::start(servers()).await.unwrap().into()).await.clone()
    }

    pub async fn shared_mysql() -> Arc<Mysql> {
        static MYSQL: OnceCell<Arc<Mysql>> = OnceCell::const_new();
        MYSQL.get_or_init(async || Mysql::start(servers()).await.unwrap().into()).await.clone()
    }

    pub async fn on(redis: impl Into<Arc<Redis>>, mysql: impl Into<Arc<Mysql>>) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test{:04}", NEXT.fetch_add(1, Ordering::Relaxed));
        let (redis, mysql) = (redis.into(), mysql.into());
        let mut connection = connect(&mysql.url()).await;
        connection.query_drop(format!("CREATE DATABASE {name}")).await.unwrap();
        connection.disconnect().await.unwrap();
        Self { redis, mysql, database: name.clone(), channel: format!("{name}-cleanNoStockCache"), prefix: name }
    }

    /// A replica's settings: these stores, the test keys, no rate limits and no wait at a stop.
    pub fn settings(&self) -> Settings {
        Settings::new()
            .set("redis.url", self.redis.url())
            .set("redis.prefix", &self.prefix)
            .set("cache.channel", &self.channel)
            .set("mysql.url", self.mysql_url())
            .set("auth.buyer_secret", BUYER_SECRET)
            .set("auth.admin_key", ADMIN_KEY)
            .set("auth.shop_key", SHOP_KEY)
            .set("auth.read_key", READ_KEY)
            .set("limits.per_address_rps", 0)
            .set("limits.per_buyer_rps", 0)
            .set("http.workers", 1)
            .set("http.drain_ms", 0)
            // On a busy machine a commit may take longer than the default, which would turn a 201 into a 202.
            .set("orders.wait_ms", 20_000)
    }

    /// The service's own way to this Redis, for a test that calls its scripts directly.
    pub fn redis_handle(&self) -> doorbuster::redis::Redis {
        let Self { redis, prefix, channel, .. } = self;
        let toml = format!("redis = {{ url = '{}', prefix = '{prefix}' }}\ncache.channel = '{channel}'", redis.url());
        doorbuster::redis::Redis::new(&doorbuster::config::Settings::from_layers(&toml, &[]).unwrap()).unwrap()
    }

    pub fn mysql_url(&self) -> String {
        self.mysql.url_for(&self.database)
    }

    pub fn mysql_url_via(&self, proxy: &Proxy) -> String {
        let mut url = url::Url::parse(&self.mysql_url()).unwrap();
        url.set_port(Some(proxy.port())).unwrap();
        url.into()
    }

    pub async fn connection(&self) -> Conn {
        connect(&self.mysql_url()).await
    }

    /// Rows as JSON: whole numbers as numbers, text as strings, and other bytes in hexadecimal.
    pub async fn sql(&self, statement: &str) -> Vec<Vec<Value>> {
        let mut connection = self.connection().await;
        let rows: Vec<Row> = connection.query(statement).await.unwrap_or_else(|error| panic!("{statement}: {error}"));
        connection.disconnect().await.unwrap();
        rows.iter().map(|row| (0..row.len()).map(|index| cell(row, index)).collect()).collect()
    }

    /// The one number that the statement selects; 0 for the `SUM` of nothing.
    pub async fn count(&self, statement: &str) -> i64 {
        match &self.sql(statement).await[0][0] {
            Value::Null => 0,
            value => value.as_i64().unwrap_or_else(|| panic!("{statement} gave {value}")),
        }
    }

    /// How many other connections are in a statement that waits for a locked row.
    pub async fn lock_waits(&self) -> i64 {
        let waiting = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() \
                       AND id <> CONNECTION_ID() AND info LIKE '%FOR UPDATE%' AND info NOT LIKE '%SKIP LOCKED%'";
        self.count(waiting).await
    }

    pub async fn redis(&self, command: &[&str]) -> Value {
        self.redis.command(command).await.unwrap_or_else(|error| panic!("{command:?}: {error:#}"))
    }

    /// This test's keys in Redis, sorted.
    pub async fn keys(&self) -> Vec<String> {
        let keys = self.redis(&["KEYS", &format!("*{}*", self.prefix)]).await;
        let mut keys: Vec<String> = serde_json::from_value(keys).unwrap();
        keys.sort();
        keys
    }
}

async fn connect(url: &str) -> Conn {
    let options = OptsBuilder::from_opts(Opts::from_url(url).unwrap()).prefer_socket(false);
    Conn::new(options).await.expect("cannot connect to MySQL")
}

fn cell(row: &Row, index: usize) -> Value {
    let mysql_async::Value::Bytes(bytes) = &row[index] else { return Value::Null };
    let kind = row.columns_ref()[index].column_type();
    match std::str::from_utf8(bytes) {
        Ok(text) if kind.is_numeric_type() || kind == ColumnType::MYSQL_TYPE_NEWDECIMAL => text.parse().unwrap(),
        Ok(text) => text.into(),
        Err(_) => hex::encode(bytes).into(),
    }
}
