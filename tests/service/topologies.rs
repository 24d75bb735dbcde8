//! Sales go on through the failovers of real Sentinel and Cluster deployments, and while a slot moves.

use std::collections::HashSet;

use doorbuster::sandbox::{Cluster, Redis, RedisOptions, Sentinel};

use crate::{cli::run, support::*};

/// Two replicas on a Redis deployment that needs TLS and a password.
struct Secured {
    certificates: Certificates,
}

impl Secured {
    fn new() -> Self {
        Self { certificates: Certificates::new("127.0.0.1") }
    }

    fn options(&self) -> RedisOptions {
        RedisOptions {
            password: Some("p@ss/word".into()),
            tls: Some(self.certificates.tls.clone()),
            config: Vec::new(),
        }
    }

    async fn fleet(&self, url: String) -> Fleet {
        Fleet::with(2, |settings| settings.set("redis.url", url).set("redis.ca_file", self.certificates.ca_file()))
            .await
    }
}

fn address(server: &Redis) -> String {
    format!("127.0.0.1:{}", server.port())
}

async fn node_of(api: &Api, sale: &str) -> Value {
    api.admin_get(&format!("/sales/{sale}/stock")).await["node"].clone()
}

async fn all_use(fleet: &Fleet, sale: &str, server: &Redis) {
    for node in fleet.sellers() {
        eventually("the replica to use the new primary", async || node_of(node, sale).await == address(server)).await;
    }
}

/// Whether the server has anyone listening for the sold-out cache's messages.
async fn has_subscribers(server: &Redis, fleet: &Fleet) -> bool {
    server.command(&["PUBSUB", "NUMSUB", &fleet.stores.channel]).await.unwrap()[1] != 0
}

#[tokio::test]
async fn sentinels_promote_a_stale_replica_and_no_confirmed_order_is_lost() {
    let secured = Secured::new();
    let group = Sentinel::start(servers(), secured.options()).await.unwrap();
    let (primary, replica) = (group.primary().await.unwrap(), group.replica().await.unwrap());
    let fleet = secured.fleet(group.url()).await;
    fleet.open_sale("s", sale(PLENTY)).await;
    let traffic = Traffic::start(&fleet, "s").await;

    // The replica can no longer log in, and so misses the next orders.
    replica.command(&["CONFIG", "SET", "masterauth", "wrong"]).await.unwrap();
    replica.command(&["CLIENT", "KILL", "TYPE", "master"]).await.unwrap();
    traffic.flows().await;
    primary.process().kill();
    traffic.meets(503).await;

    group.await_successor(primary).await.unwrap();
    all_use(&fleet, "s", replica).await;
    traffic.flows().await;
    traffic.finish(&fleet).await;
}

#[tokio::test]
async fn replicas_leave_a_demoted_primary_that_still_takes_writes_and_outlive_the_sentinels() {
    let secured = Secured::new();
    let group = Sentinel::start(servers(), secured.options()).await.unwrap();
    let (old, new) = (group.primary().await.unwrap(), group.replica().await.unwrap());
    let fleet = secured.fleet(group.url()).await;
    fleet.open_sale("s", sale(PLENTY)).await;
    let traffic = Traffic::start(&fleet, "s").await;

    group.sentinels()[0].process().freeze();
    // Denied these, the sentinels can neither demote the old primary nor close its clients' connections.
    old.command(&["ACL", "SETUSER", "default", "-slaveof", "-replicaof", "-client|kill"]).await.unwrap();
    group.failover().await.unwrap();
    all_use(&fleet, "s", new).await;
    eventually("the subscribers to leave", async || !has_subscribers(old, &fleet).await).await;
    eventually("the subscribers to arrive", async || has_subscribers(new, &fleet).await).await;
    assert_eq!(old.info("role").await.unwrap(), "master");
    traffic.flows().await;

    group.sentinels().iter().for_each(|sentinel| sentinel.process().kill());
    eventually("the loss to be logged", async || fleet[0].is_in_outage("redis_discovery")).await;
    traffic.flows().await;
    traffic.finish(&fleet).await;
}

#[tokio::test]
async fn a_sale_goes_on_while_its_slot_moves_and_its_primary_hands_over() {
    let secured = Secured::new();
    let cluster = Cluster::start(servers(), secured.options()).await.unwrap();
    let fleet = secured.fleet(cluster.url()).await;
    let slot = cluster.slot_of("{s}").await.unwrap();
    let from = cluster.primary_of(slot).await.unwrap();
    let to = cluster.nodes().iter().find(|node| node.port() != from.port()).unwrap();
    fleet.open_sale("s", sale(PLENTY)).await;
    let traffic = Traffic::start(&fleet, "s").await;
    all_use(&fleet, "s", from).await;

    // All keys still on the first node; some on each; all on the second, which serves only after ASKING.
    cluster.begin_move(slot, to).await.unwrap();
    traffic.flows().await;
    for _ in 0..2 {
        assert!(cluster.move_key(slot, to).await.unwrap());
    }
    traffic.meets(503).await;
    while cluster.move_key(slot, to).await.unwrap() {}
    traffic.flows().await;
    cluster.end_move(slot, to).await.unwrap();
    all_use(&fleet, "s", to).await;
    traffic.flows().await;

    let heir = cluster.replica_of(to).await.unwrap();
    cluster.failover(slot).await.unwrap();
    all_use(&fleet, "s", heir).await;
    traffic.flows().await;
    traffic.finish(&fleet).await;
}

#[tokio::test]
async fn sales_spread_over_a_cluster_and_a_frozen_node_stops_only_its_own() {
    let secured = Secured::new();
    let cluster = Cluster::start(servers(), secured.options()).await.unwrap();
    let fleet = secured.fleet(cluster.url()).await;
    let mut holders = HashSet::new();
    for name in ["a", "b", "c"] {
        fleet.open_sale(name, sale(if name == "c" { 3 } else { PLENTY })).await;
        let holder = cluster.primary_of(cluster.slot_of(name).await.unwrap()).await.unwrap();
        all_use(&fleet, name, holder).await;
        holders.insert(holder.port());
    }
    assert_eq!(holders.len(), 3);
    let shown = run(&Settings::new(), &["sale", "show", "a", "--url", &fleet[0].admin_url, "--key", READ_KEY]).await;
    assert!(shown.succeeded().out.contains(node_of(&fleet[0], "a").await.as_str().unwrap()));
    let (hit, spared) = tokio::join!(Traffic::start(&fleet, "a"), Traffic::start(&fleet, "b"));

    // With its replica frozen too, nothing can end the outage before we do.
    let slot = cluster.slot_of("a").await.unwrap();
    let sick = cluster.primary_of(slot).await.unwrap();
    let heir = cluster.replica_of(sick).await.unwrap();
    heir.process().freeze();
    sick.process().freeze();
    hit.meets(503).await;
    spared.flows().await;
    fleet.close("c").await;
    fleet[0].restock("c", "item", 2).await;
    fleet.close("c").await;
    fleet[0].logs(&format!("{}: no answer in time", address(sick))).await;

    sick.process().kill();
    heir.process().thaw();
    cluster.await_successor(slot, sick).await.unwrap();
    all_use(&fleet, "a", heir).await;
    hit.flows().await;
    tokio::join!(hit.finish(&fleet), spared.finish(&fleet));
    assert_eq!(fleet[0].metric(r#"doorbuster_store_up{store="redis"}"#).await, 1.0, "a dead node is forgotten");
}

#[tokio::test]
async fn a_url_of_the_wrong_kind_is_named_in_the_log() {
    let stores = Stores::shared().await;
    let url = stores.redis.url().replace("redis:", "redis-cluster:");
    let fleet = Fleet::on(stores, 1, |settings| settings.set("redis.url", url)).await;
    fleet[0].logs("cluster support disabled").await;
}
