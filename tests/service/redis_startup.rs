//! What the startup checks and `doctor` report about a Redis, and what does not fail a start.

use doorbuster::sandbox::Port;

use crate::{cli::run, redis_backoff::start_single_node_cluster, support::*};

const SHARDED_PUBLISH: &str = "rename-command PUBLISH \"\"\nrename-command SPUBLISH PUBLISH";

async fn assert_exit(node: &Node, cause: &str) {
    assert_eq!(node.process().wait(PATIENCE).await.unwrap().code(), Some(1));
    assert!(node.log().contains(cause), "{}", node.log());
}

async fn get_finding(settings: &Settings, check: &str) -> Value {
    let report = run(settings, &["doctor", "--json"]).await.json();
    report["findings"].as_array().unwrap().iter().find(|finding| finding["check"] == check).unwrap().clone()
}

async fn start_sharded_stores(bus_port: &Port) -> (Stores, Settings) {
    let redis = start_single_node_cluster(bus_port, SHARDED_PUBLISH).await;
    let url = redis.url().replace("redis:", "redis-cluster:");
    let stores = Stores::on(redis, Stores::shared_mysql().await).await;
    let settings = stores.settings().set("redis.url", url);
    (stores, settings)
}

#[tokio::test]
async fn sharded_publish_fails_start() {
    let bus_port = Port::claim().unwrap();
    let (_stores, settings) = start_sharded_stores(&bus_port).await;
    assert_exit(&Node::spawn(&settings), "treats PUBLISH as sharded").await;
}

#[tokio::test]
async fn sharded_publish_fails_doctor() {
    let bus_port = Port::claim().unwrap();
    let (_stores, settings) = start_sharded_stores(&bus_port).await;
    let finding = get_finding(&settings, "redis.commands").await;
    assert_eq!(finding["level"], "error");
    assert!(finding["detail"].as_str().unwrap().contains("treats PUBLISH as sharded"), "{finding}");
}

#[tokio::test]
async fn probe_is_deferred_while_redis_is_down() {
    let bus_port = Port::claim().unwrap();
    let (stores, settings) = start_sharded_stores(&bus_port).await;
    stores.redis.process().freeze();
    let node = Node::start(&settings).await;
    stores.redis.process().thaw();
    assert_exit(&node, "treats PUBLISH as sharded").await;
}

#[tokio::test]
async fn denied_channel_fails_start() {
    let stores = Stores::private_redis().await;
    stores.redis(&["ACL", "SETUSER", "default", "resetchannels"]).await;
    assert_exit(&Node::spawn(&stores.settings()), &format!("cannot publish on {}", stores.channel)).await;
}

#[tokio::test]
async fn volatile_eviction_is_a_warning() {
    let stores = Stores::private_redis().await;
    for policy in ["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"] {
        stores.redis(&["CONFIG", "SET", "maxmemory-policy", policy]).await;
        assert_eq!(get_finding(&stores.settings(), "redis.eviction").await["level"], "warning", "{policy}");
    }
}

#[tokio::test]
async fn volatile_eviction_keeps_the_sale() {
    let fleet = Fleet::on(Stores::private_redis().await, 1, |settings| settings).await;
    fleet.open_sale("s", sale(3)).await;
    fleet[0].won("s", "first").await;
    fleet.stores.redis(&["CONFIG", "SET", "maxmemory-policy", "volatile-random", "maxmemory", "1"]).await;
    eventually("an eviction", async || fleet.stores.redis.info("evicted_keys").await.unwrap() != "0").await;
    fleet.stores.redis(&["CONFIG", "SET", "maxmemory", "0"]).await;
    fleet.close("s").await;
    assert_eq!(fleet[0].metric(r#"doorbuster_rebuilds_total{cause="missing_key"}"#).await, 0.0);
}

#[tokio::test]
async fn shared_prefix_fails_start() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(2)).await;
    let other_settings = Stores::shared().await.settings().set("redis.prefix", &fleet.stores.prefix);
    assert_exit(&Node::spawn(&other_settings), "in use by a deployment with another MySQL database").await;
    fleet.close("s").await;
}

#[tokio::test]
async fn stopped_deployment_releases_prefix() {
    let old_fleet = Fleet::start(1).await;
    old_fleet[0].process().kill();
    let fleet = Fleet::with(1, |settings| settings.set("redis.prefix", &old_fleet.stores.prefix)).await;
    fleet.open_sale("s", sale(2)).await;
    fleet.close("s").await;
}
