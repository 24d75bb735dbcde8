//! The Redis servers of one run, and what an operator or a crash can do to them as a whole.

use std::sync::atomic::{AtomicUsize, Ordering};

use doorbuster::sandbox::{Cluster, Redis, RedisOptions, Sentinel};

use crate::support::*;

/// How Redis is deployed in a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Standby,
    Sentinel,
    Cluster,
}

pub enum Deployment {
    /// The run itself promotes the standby, which takes a moment and not Sentinel's ten seconds.
    Standby {
        servers: Box<[Redis; 2]>,
        failovers: AtomicUsize,
    },
    Sentinel(Box<Sentinel>),
    Cluster(Box<Cluster>),
}

impl Deployment {
    pub async fn start(layout: Layout) -> Self {
        let options = RedisOptions::default();
        match layout {
            Layout::Standby => {
                let options = RedisOptions { config: vec!["repl-diskless-sync-delay 0".into()], ..options };
                let redis = async || Redis::start_with(servers(), options.clone()).await.unwrap();
                Self::Standby { servers: [redis().await, redis().await].into(), failovers: AtomicUsize::new(0) }
            }
            Layout::Sentinel => Self::Sentinel(Sentinel::start(servers(), options).await.unwrap().into()),
            Layout::Cluster => Self::Cluster(Cluster::start(servers(), options).await.unwrap().into()),
        }
    }

    /// Sentinel and Cluster announce the servers' own addresses, which lead past a proxy.
    pub fn url(&self, proxy: &Proxy) -> String {
        match self {
            Self::Standby { .. } => proxy.redis_url(),
            Self::Sentinel(sentinel) => sentinel.url(),
            Self::Cluster(cluster) => cluster.url(),
        }
    }

    pub async fn primary_of(&self, sale: &str) -> &Redis {
        match self {
            Self::Standby { servers, failovers } => &servers[failovers.load(Ordering::Relaxed) % 2],
            Self::Sentinel(sentinel) => sentinel.primary().await.unwrap(),
            Self::Cluster(cluster) => {
                // While a slot changes hands, a node may know of no holder.
                let slot = slot_of(cluster, sale).await;
                eventually_some("a node to hold the slot", async || cluster.primary_of(slot).await.ok()).await
            }
        }
    }

    /// A planned switch: the sale's primary and its replica trade places.
    pub async fn switch(&self, sale: &str) {
        match self {
            Self::Standby { .. } => panic!("nothing watches a standby"),
            Self::Sentinel(sentinel) => sentinel.failover().await.unwrap(),
            Self::Cluster(cluster) => cluster.failover(slot_of(cluster, sale).await).await.unwrap(),
        }
        self.await_whole().await;
    }

    /// Kills the sale's primary, and brings it back once it has been replaced.
    pub async fn lose_primary(&self, sale: &str) {
        let old = self.primary_of(sale).await;
        old.process().kill();
        match self {
            Self::Standby { .. } => panic!("nothing watches a standby"),
            Self::Sentinel(sentinel) => sentinel.await_successor(old).await.unwrap(),
            Self::Cluster(cluster) => cluster.await_successor(slot_of(cluster, sale).await, old).await.unwrap(),
        }
        old.restart().await.unwrap();
        self.await_whole().await;
    }

    /// Moves the sale to another primary, with a pause after each key.
    pub async fn move_slot(&self, sale: &str, pause: Duration) {
        let Self::Cluster(cluster) = self else { panic!("this run has no Cluster") };
        let (slot, from) = (slot_of(cluster, sale).await, self.primary_of(sale).await);
        let ends = [cluster.primary_of(0).await.unwrap(), cluster.primary_of(16_383).await.unwrap()];
        let to = ends.into_iter().find(|primary| primary.port() != from.port()).unwrap();
        cluster.begin_move(slot, to).await.unwrap();
        while cluster.move_key(slot, to).await.unwrap() {
            tokio::time::sleep(pause).await;
        }
        cluster.end_move(slot, to).await.unwrap();
        self.await_whole().await;
    }

    async fn await_whole(&self) {
        match self {
            Self::Standby { .. } => {}
            Self::Sentinel(sentinel) => sentinel.await_whole().await.unwrap(),
            Self::Cluster(cluster) => cluster.await_whole().await.unwrap(),
        }
    }
}

async fn slot_of(cluster: &Cluster, sale: &str) -> u16 {
    cluster.slot_of(sale).await.unwrap()
}
