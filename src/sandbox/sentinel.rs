//! A private Redis primary and its replica, watched by three sentinels.

use anyhow::{Context, Result};
use futures_util::future::try_join_all;

use super::{Redis, RedisOptions, Servers, until};

const SERVICE: &str = "doorbuster";
const SENTINELS: usize = 3;

#[derive(Debug)]
pub struct Sentinel {
    sentinels: Vec<Redis>,
    servers: [Redis; 2],
    options: RedisOptions,
}

impl Sentinel {
    /// The password and TLS apply to the sentinels too; the lines of configuration only to the two servers.
    pub async fn start(servers: &Servers, options: RedisOptions) -> Result<Self> {
        let server = options.with(["repl-diskless-sync-delay 0".into()]);
        let primary = Redis::start_with(servers, server.clone()).await?;
        let replica =
            Redis::start_with(servers, server.with([format!("replicaof 127.0.0.1 {}", primary.port())])).await?;
        // A sentinel looks for replicas when it starts, and then only every ten seconds.
        until("the replica to follow", || async { Ok(replica.is_following().await.then_some(())) }).await?;

        let mut config = vec![
            format!("sentinel monitor {SERVICE} 127.0.0.1 {} 2", primary.port()),
            format!("sentinel down-after-milliseconds {SERVICE} 2000"),
            format!("sentinel failover-timeout {SERVICE} 5000"),
        ];
        config.extend(options.password.iter().map(|password| format!("sentinel auth-pass {SERVICE} {password:?}")));
        let watcher = RedisOptions { config, ..options.clone() };
        let launches = (0..SENTINELS).map(|_| Redis::launch(servers, "", &["--sentinel"], watcher.clone()));
        let group = Self { sentinels: try_join_all(launches).await?, servers: [primary, replica], options };
        group.await_whole().await?;
        Ok(group)
    }

    /// Waits until a failover could succeed: every sentinel knows the others and a replica that follows.
    pub async fn await_whole(&self) -> Result<()> {
        let expected = format!("slaves=1,sentinels={SENTINELS}");
        for sentinel in &self.sentinels {
            until("the sentinels to meet", || async {
                let view = sentinel.info("master0").await?;
                Ok((view.contains("status=ok") && view.ends_with(&expected)).then_some(()))
            })
            .await?;
        }
        until("the replica to follow", || async { Ok(self.replica().await?.is_following().await.then_some(())) }).await
    }

    /// The value for `redis.url`.
    pub fn url(&self) -> String {
        let mut url = self.options.url("-sentinel", &self.sentinels);
        url.query_pairs_mut().append_pair("sentinelServiceName", SERVICE);
        if let Some(password) = &self.options.password {
            url.query_pairs_mut().append_pair("sentinelPassword", password);
        }
        url.into()
    }

    pub fn sentinels(&self) -> &[Redis] {
        &self.sentinels
    }

    pub fn servers(&self) -> &[Redis] {
        &self.servers
    }

    pub async fn primary(&self) -> Result<&Redis> {
        Ok(&self.servers[self.primary_index().await?])
    }

    pub async fn replica(&self) -> Result<&Redis> {
        Ok(&self.servers[1 - self.primary_index().await?])
    }

    /// The last sentinel is the one asked, which leaves a caller free to stop the first, where clients begin.
    fn spokesman(&self) -> &Redis {
        &self.sentinels[SENTINELS - 1]
    }

    async fn primary_index(&self) -> Result<usize> {
        let address = self.spokesman().command(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE]).await?;
        let index = self.servers.iter().position(|server| address[1] == server.port().to_string().as_str());
        index.with_context(|| format!("the sentinels name an unknown primary, {address}"))
    }

    /// A planned switch. For some seconds afterwards the old primary still takes writes, which are lost.
    pub async fn failover(&self) -> Result<()> {
        let old = self.primary().await?;
        let order = ["SENTINEL", "FAILOVER", SERVICE];
        until("a sentinel to begin a failover", || async { Ok(self.spokesman().command(&order).await.ok()) }).await?;
        self.await_successor(old).await
    }

    /// Waits until the sentinels have replaced this primary.
    pub async fn await_successor(&self, old: &Redis) -> Result<()> {
        until("a new primary", || async { Ok((self.primary().await?.port() != old.port()).then_some(())) }).await
    }
}
