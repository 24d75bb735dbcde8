//! The processes of one run: replicas that each reach the stores through proxies of their own, and the stores.

use std::path::Path;
use std::sync::atomic::Ordering;

use doorbuster::sandbox::{Redis, Replica};
use futures_util::future::join_all;

use crate::deployment::{Deployment, Layout};
use crate::rows::Rows;
use crate::support::*;

pub const REPLICAS: usize = 3;
/// The second has a waiting room.
pub const SALES: [&str; 2] = ["open", "room"];

pub struct Member {
    pub node: Node,
    pub to_redis: Proxy,
    pub to_mysql: Proxy,
}

pub struct World {
    pub members: Vec<Member>,
    pub stores: Stores,
    pub rows: Rows,
    pub redis: Deployment,
}

impl World {
    pub async fn start(executable: &Path, layout: Layout, adjust: impl FnOnce(Settings) -> Settings) -> Self {
        // The Redis of `Stores` stands unused: it is wanted for its MySQL and settings.
        let (stores, redis) = tokio::join!(Stores::private(), Deployment::start(layout));
        let (settings, primary) = (adjust(stores.settings()), redis.primary_of(SALES[0]).await.port());
        let members = join_all((0..REPLICAS).map(async |_| {
            let (to_redis, to_mysql) = (Proxy::to(primary).await, Proxy::to(stores.mysql.port()).await);
            let url = redis.url(&to_redis);
            let settings = settings.clone().set("redis.url", url).set("mysql.url", stores.mysql_url_via(&to_mysql));
            let replica = Replica::start(executable, &settings).await.unwrap();
            Member { node: Node { api: Api::new(replica.url(), replica.admin_url()), replica }, to_redis, to_mysql }
        }))
        .await;
        Self { members, rows: Rows::new(&stores.mysql_url()), stores, redis }
    }

    /// Promotes a standby that stopped following `lag` ago. Replicas learn of it one by one, as they do from
    /// Sentinel, so for a moment there are two primaries.
    pub async fn fail_over(&self, old: &Redis, lag: Duration) {
        let Deployment::Standby { servers, failovers } = &self.redis else { panic!("this run has no standby") };
        let new = servers.iter().find(|server| server.port() != old.port()).unwrap();
        new.command(&["REPLICAOF", "127.0.0.1", &old.port().to_string()]).await.unwrap();
        eventually("the standby to catch up", async || new.is_following().await).await;
        new.command(&["REPLICAOF", "NO", "ONE"]).await.unwrap();
        for member in &self.members {
            tokio::time::sleep(lag / REPLICAS as u32).await;
            member.to_redis.redirect(new.port());
        }
        failovers.fetch_add(1, Ordering::Relaxed);
    }
}
