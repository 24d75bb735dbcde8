//! A Redis that rejects commands or logins gets few new connections, and is used again once it recovers.

use std::time::Instant;

use doorbuster::sandbox::{Port, Redis, RedisOptions};

use crate::support::*;

const REJECTED_PURCHASE_COUNT: usize = 300;

pub async fn start_single_node_cluster(bus_port: &Port, extra_config: &str) -> Redis {
    let config = vec![format!("cluster-enabled yes\ncluster-port {}", bus_port.number()), extra_config.into()];
    let redis = Redis::start_with(servers(), RedisOptions { config, ..Default::default() }).await.unwrap();
    redis.command(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]).await.unwrap();
    eventually("cluster_state:ok", async || {
        redis.command(&["CLUSTER", "INFO"]).await.unwrap().as_str().unwrap().contains("cluster_state:ok")
    })
    .await;
    redis
}

async fn start_fleet(stores: Stores, url: String) -> Fleet {
    let fleet = Fleet::on(stores, 1, |settings| settings.set("redis.url", url)).await;
    fleet.open_sale("s", sale(3)).await;
    fleet[0].won("s", "first").await;
    fleet
}

async fn start_standalone_fleet() -> Fleet {
    let stores = Stores::private_redis().await;
    let url = stores.redis.url();
    start_fleet(stores, url).await
}

async fn count_connections(fleet: &Fleet) -> usize {
    fleet.stores.redis.info("total_connections_received").await.unwrap().parse().unwrap()
}

/// Sends purchases during a fault that the log names as `cause`, and returns the most connections that they may cause.
async fn send_rejected_purchases(fleet: &Fleet, cause: &str) -> usize {
    let started_at = Instant::now();
    let mut purchase_count = 0;
    while purchase_count < REJECTED_PURCHASE_COUNT || !fleet[0].log().contains(cause) {
        fleet[0].buy("s", "rejected").await.refused(503, "unavailable");
        purchase_count += 1;
        assert!(
            purchase_count <= REJECTED_PURCHASE_COUNT || started_at.elapsed() < PATIENCE,
            "the log never named {cause}"
        );
    }
    // The backoff's first steps, and then its steady rate for commands and the subscriber together.
    12 + (started_at.elapsed().as_secs_f64() * 5.0) as usize
}

async fn assert_backoff(fleet: &Fleet, cause: &str, recover: &[&str]) {
    let count_before = count_connections(fleet).await;
    let max_count = send_rejected_purchases(fleet, cause).await;
    fleet.stores.redis(recover).await;
    let connection_count = count_connections(fleet).await - count_before;
    assert!(connection_count <= max_count, "{connection_count} connections during {cause}, limit {max_count}");
    fleet.close("s").await;
}

#[tokio::test]
async fn noreplicas_backs_off() {
    let fleet = start_standalone_fleet().await;
    fleet.stores.redis(&["CONFIG", "SET", "min-replicas-to-write", "1"]).await;
    assert_backoff(&fleet, "NOREPLICAS", &["CONFIG", "SET", "min-replicas-to-write", "0"]).await;
}

#[tokio::test]
async fn misconf_backs_off() {
    let fleet = start_standalone_fleet().await;
    // A snapshot cannot be renamed onto a directory.
    let directory = fleet.stores.redis(&["CONFIG", "GET", "dir"]).await;
    std::fs::create_dir(format!("{}/dump.rdb", directory[1].as_str().unwrap())).unwrap();
    fleet.stores.redis(&["CONFIG", "SET", "save", "3600 1", "stop-writes-on-bgsave-error", "yes"]).await;
    fleet.stores.redis(&["BGSAVE"]).await;
    let has_failed = async || fleet.stores.redis.info("rdb_last_bgsave_status").await.unwrap() == "err";
    eventually("the snapshot to fail", has_failed).await;
    assert_backoff(&fleet, "MISCONF", &["CONFIG", "SET", "stop-writes-on-bgsave-error", "no"]).await;
}

#[tokio::test]
async fn readonly_backs_off() {
    let fleet = start_standalone_fleet().await;
    let unused_port = Port::claim().unwrap();
    fleet.stores.redis(&["REPLICAOF", "127.0.0.1", &unused_port.number().to_string()]).await;
    assert_backoff(&fleet, "READONLY", &["REPLICAOF", "NO", "ONE"]).await;
}

#[tokio::test]
async fn masterdown_backs_off() {
    let fleet = start_standalone_fleet().await;
    let unused_port = Port::claim().unwrap();
    fleet.stores.redis(&["CONFIG", "SET", "replica-serve-stale-data", "no", "replica-read-only", "no"]).await;
    fleet.stores.redis(&["REPLICAOF", "127.0.0.1", &unused_port.number().to_string()]).await;
    assert_backoff(&fleet, "MASTERDOWN", &["REPLICAOF", "NO", "ONE"]).await;
}

#[tokio::test]
async fn busy_backs_off() {
    let fleet = start_standalone_fleet().await;
    let redis = &fleet.stores.redis;
    redis.command(&["CONFIG", "SET", "busy-reply-threshold", "10"]).await.unwrap();
    let count_before = count_connections(&fleet).await;
    let (_, (max_count, ping_count)) = tokio::join!(redis.command(&["EVAL", "while true do end", "0"]), async {
        let mut ping_count = 1;
        while redis.command(&["PING"]).await.is_ok() {
            ping_count += 1;
        }
        let max_count = send_rejected_purchases(&fleet, "BUSY").await;
        redis.command(&["SCRIPT", "KILL"]).await.unwrap();
        (max_count, ping_count)
    });
    let connection_count = count_connections(&fleet).await - count_before - ping_count;
    assert!(connection_count <= max_count, "{connection_count} connections, limit {max_count}");
    fleet.close("s").await;
}

#[tokio::test]
async fn clusterdown_backs_off() {
    let bus_port = Port::claim().unwrap();
    let redis = start_single_node_cluster(&bus_port, "").await;
    let url = redis.url().replace("redis:", "redis-cluster:");
    let fleet = start_fleet(Stores::on(redis, Stores::shared_mysql().await).await, url).await;
    fleet.stores.redis(&["CLUSTER", "DELSLOTS", "0"]).await;
    assert_backoff(&fleet, "CLUSTERDOWN", &["CLUSTER", "ADDSLOTS", "0"]).await;
}

#[tokio::test]
async fn failed_login_backs_off() {
    let stores = Stores::private_redis().await;
    stores.redis(&["ACL", "SETUSER", "service", "on", ">password", "~*", "&*", "+@all"]).await;
    let url = format!("redis://service:password@127.0.0.1:{}", stores.redis.port());
    let fleet = start_fleet(stores, url).await;
    fleet.stores.redis(&["ACL", "SETUSER", "service", "off"]).await;
    fleet.stores.redis(&["CLIENT", "KILL", "USER", "service"]).await;
    assert_backoff(&fleet, "WRONGPASS", &["ACL", "SETUSER", "service", "on"]).await;
}

#[tokio::test]
async fn readonly_connection_is_replaced() {
    let fleet = start_standalone_fleet().await;
    let list_script_clients = async || {
        let clients = fleet.stores.redis(&["CLIENT", "LIST"]).await;
        let lines = clients.as_str().unwrap().lines().filter(|line| line.contains("cmd=eval"));
        lines.map(|line| line.split(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let [old_client] = list_script_clients().await.try_into().unwrap();
    let unused_port = Port::claim().unwrap();
    fleet.stores.redis(&["REPLICAOF", "127.0.0.1", &unused_port.number().to_string()]).await;
    let is_replaced = async || matches!(&list_script_clients().await[..], [client] if *client != old_client);
    eventually("a new connection", is_replaced).await;
}

#[tokio::test]
async fn changed_outage_cause_is_logged() {
    let fleet = start_standalone_fleet().await;
    fleet.stores.redis(&["CONFIG", "SET", "min-replicas-to-write", "1"]).await;
    fleet[0].logs("NOREPLICAS").await;
    fleet.stores.redis.process().kill();
    let is_new_cause = |line: &str| line.contains("outage cause changed") && line.contains("ConnectionRefused");
    eventually("the new cause", async || fleet[0].log().lines().any(is_new_cause)).await;
}
