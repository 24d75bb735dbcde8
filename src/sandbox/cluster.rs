//! A private Redis Cluster of three primaries with a replica each, and an operator's moves on it.

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use serde_json::Value;

use super::{Port, Redis, RedisOptions, Servers, until};

const PRIMARIES: usize = 3;
const SLOTS: usize = 16_384;

#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<Redis>,
    ids: Vec<String>,
    bus_ports: Vec<Port>,
    options: RedisOptions,
}

impl Cluster {
    pub async fn start(servers: &Servers, options: RedisOptions) -> Result<Self> {
        let bus_ports = (0..2 * PRIMARIES).map(|_| Port::claim()).collect::<Result<Vec<_>>>()?;
        let launches = bus_ports.iter().map(|bus| {
            let lines = [
                format!("cluster-enabled yes\ncluster-port {}", bus.number()),
                "cluster-node-timeout 3000\ncluster-require-full-coverage no".into(),
                // A node keeps its role when it loses its last slot, and a replica is promoted however stale it is.
                "cluster-allow-replica-migration no\ncluster-replica-validity-factor 0".into(),
                // A replica that has been sent nothing is not listed, nor promoted.
                "repl-diskless-sync-delay 0\nrepl-ping-replica-period 1".into(),
            ];
            Redis::start_with(servers, options.with(lines))
        });
        let nodes = try_join_all(launches).await?;
        let mut ids = Vec::new();
        for node in &nodes {
            ids.push(text(node.command(&["CLUSTER", "MYID"]).await?));
        }
        let cluster = Self { nodes, ids, bus_ports, options };
        cluster.form().await?;
        Ok(cluster)
    }

    async fn form(&self) -> Result<()> {
        for (index, node) in self.nodes.iter().enumerate() {
            node.command(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]).await?;
            if index < PRIMARIES {
                let (first, last) = (index * SLOTS / PRIMARIES, (index + 1) * SLOTS / PRIMARIES - 1);
                node.command(&["CLUSTER", "ADDSLOTSRANGE", &first.to_string(), &last.to_string()]).await?;
            }
            // Introducing every pair is seconds quicker than gossip.
            for (other, bus) in self.nodes.iter().zip(&self.bus_ports).take(index) {
                let (port, bus) = (other.port().to_string(), bus.number().to_string());
                node.command(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]).await?;
            }
        }
        for (replica, primary) in self.nodes[PRIMARIES..].iter().zip(&self.ids) {
            let follow = ["CLUSTER", "REPLICATE", primary];
            until("a replica to meet its primary", || async { Ok(replica.command(&follow).await.ok()) }).await?;
        }
        self.await_whole().await
    }

    /// Waits until every node serves, and knows of a following replica for each primary.
    pub async fn await_whole(&self) -> Result<()> {
        for node in &self.nodes {
            until("the cluster to form", || async {
                let (info, view) =
                    (node.command(&["CLUSTER", "INFO"]).await?, node.command(&["CLUSTER", "NODES"]).await?);
                let (info, view) = (text(info), text(view));
                let whole = info.contains("cluster_state:ok")
                    && info.contains(&format!("cluster_slots_ok:{SLOTS}"))
                    && view.matches("slave").count() == PRIMARIES
                    && !view.contains("fail")
                    && (node.info("role").await? == "master" || node.is_following().await);
                Ok(whole.then_some(()))
            })
            .await?;
        }
        Ok(())
    }

    /// The value for `redis.url`. It names only the first primaries; a client must learn of the rest.
    pub fn url(&self) -> String {
        self.options.url("-cluster", &self.nodes[..PRIMARIES]).into()
    }

    /// The first three begin as the primaries.
    pub fn nodes(&self) -> &[Redis] {
        &self.nodes
    }

    /// The slot of a key, or of a hash tag in braces.
    pub async fn slot_of(&self, key: &str) -> Result<u16> {
        Ok(serde_json::from_value(self.ask(&["CLUSTER", "KEYSLOT", key]).await?)?)
    }

    pub async fn primary_of(&self, slot: u16) -> Result<&Redis> {
        self.holder(&self.ask(&["CLUSTER", "SLOTS"]).await?, slot)
    }

    fn holder(&self, ranges: &Value, slot: u16) -> Result<&Redis> {
        let slot = Some(u64::from(slot));
        let holds = |range: &&Value| range[0].as_u64() <= slot && slot <= range[1].as_u64();
        let range = ranges.as_array().into_iter().flatten().find(holds).context("no node holds the slot")?;
        let index = self.ids.iter().position(|id| range[2][2] == id.as_str());
        Ok(&self.nodes[index.context("an unknown node holds the slot")?])
    }

    pub async fn replica_of(&self, primary: &Redis) -> Result<&Redis> {
        let replicas = self.ask(&["CLUSTER", "REPLICAS", self.id(primary)?]).await?;
        let line = replicas[0].as_str().unwrap_or_default();
        Ok(&self.nodes[self.ids.iter().position(|id| line.starts_with(id)).context("the node has no replica")?])
    }

    /// A planned switch: the slot's primary and its replica trade places.
    pub async fn failover(&self, slot: u16) -> Result<()> {
        let old = self.primary_of(slot).await?;
        self.replica_of(old).await?.command(&["CLUSTER", "FAILOVER"]).await?;
        self.await_successor(slot, old).await
    }

    /// Waits until every other running node knows that `old` no longer holds the slot.
    pub async fn await_successor(&self, slot: u16, old: &Redis) -> Result<()> {
        for node in self.nodes.iter().filter(|node| node.port() != old.port() && node.process().is_running()) {
            until("a new primary", || async {
                let holder = self.holder(&node.command(&["CLUSTER", "SLOTS"]).await?, slot);
                Ok(holder.ok().filter(|holder| holder.port() != old.port()))
            })
            .await?;
        }
        Ok(())
    }

    /// The first of the steps by which `redis-cli --cluster reshard` moves a slot to another primary.
    pub async fn begin_move(&self, slot: u16, to: &Redis) -> Result<()> {
        let from = self.primary_of(slot).await?;
        to.command(&["CLUSTER", "SETSLOT", &slot.to_string(), "IMPORTING", self.id(from)?]).await?;
        from.command(&["CLUSTER", "SETSLOT", &slot.to_string(), "MIGRATING", self.id(to)?]).await?;
        Ok(())
    }

    /// Moves one key of a slot whose move has begun; false if none was left.
    pub async fn move_key(&self, slot: u16, to: &Redis) -> Result<bool> {
        let from = self.primary_of(slot).await?;
        let keys = from.command(&["CLUSTER", "GETKEYSINSLOT", &slot.to_string(), "1"]).await?;
        let Some(key) = keys[0].as_str() else { return Ok(false) };
        let port = to.port().to_string();
        let mut migrate = vec!["MIGRATE", "127.0.0.1", &port, key, "0", "10000"];
        migrate.extend(self.options.password.iter().flat_map(|password| ["AUTH", password]));
        from.command(&migrate).await?;
        Ok(true)
    }

    pub async fn end_move(&self, slot: u16, to: &Redis) -> Result<()> {
        let from = self.primary_of(slot).await?;
        for node in [to, from] {
            node.command(&["CLUSTER", "SETSLOT", &slot.to_string(), "NODE", self.id(to)?]).await?;
        }
        self.await_successor(slot, from).await
    }

    fn id(&self, node: &Redis) -> Result<&str> {
        Ok(&self.ids[self.nodes.iter().position(|ours| ours.port() == node.port()).context("not a node of ours")?])
    }

    /// The first answer of any node, since some may be dead or frozen.
    async fn ask(&self, words: &[&str]) -> Result<Value> {
        let calls = self.nodes.iter().map(|node| Box::pin(node.command(words)));
        Ok(futures_util::future::select_ok(calls).await?.0)
    }
}

fn text(reply: Value) -> String {
    reply.as_str().unwrap_or_default().to_owned()
}
