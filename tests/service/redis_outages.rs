//! A Redis that is frozen, read-only, full, evicting or slow gives 503, never a wrong answer, and needs no operator.

use doorbuster::sandbox::{Port, Redis, RedisOptions};
use futures_util::future::join_all;

use crate::support::*;

async fn selling(stores: Stores) -> (Fleet, Traffic) {
    let fleet = Fleet::on(stores, 2, |settings| settings).await;
    fleet.open_sale("s", sale(PLENTY)).await;
    let traffic = Traffic::start(&fleet, "s").await;
    (fleet, traffic)
}

/// Runs a fault and checks that it is logged once at each end, however many calls fail in between.
async fn logged_once(node: &Node, store: &str, fault: impl Future<Output = ()>, cure: impl Future<Output = ()>) {
    let up = format!(r#"doorbuster_store_up{{store="{store}"}}"#);
    eventually("a start with no outage", async || !node.is_in_outage(store)).await;
    let (started, ended) = node.outages(store);
    fault.await;
    eventually("the outage to show", async || node.metric(&up).await == 0.0).await;
    assert_eq!(node.outages(store), (started + 1, ended), "{}", node.log());
    cure.await;
    eventually("the outage to end", async || node.outages(store).1 > ended && node.metric(&up).await == 1.0).await;
}

#[tokio::test]
async fn a_frozen_redis_gives_503_while_payments_and_cancellations_go_on() {
    let (fleet, traffic) = selling(Stores::private_redis().await).await;
    fleet.open_sale("other", sale(2)).await;
    let orders = fleet.winners("other", 0..2).await;
    let redis = fleet.stores.redis.process();

    let fault = async {
        redis.freeze();
        traffic.meets(503).await;
        let refusal = fleet[0].buy("other", "latecomer");
        eventually("the flag to lapse", async || fleet[0].buy("other", "latecomer").await.status == 503).await;
        assert_ne!(refusal.await.refused(503, "unavailable").header("retry-after"), "");
        assert_eq!(fleet[0].pay("other", &orders[0].id(), "payment").await.expect(200)["outcome"], "applied");
        assert_eq!(fleet[1].cancel("other", "buyer-1", &orders[1].id()).await.expect(200)["status"], "cancelled");
        fleet[0].get("/readyz").await.expect(200);
    };
    logged_once(&fleet[0], "redis", fault, async { redis.thaw() }).await;

    traffic.flows().await;
    traffic.finish(&fleet).await;
    fleet.audited("other").await;
    let stock = fleet[0].stock("other").await;
    assert_eq!((&stock["paid"], &stock["available"]), (&json!(1), &json!(1)), "{stock}");
    fleet.close("other").await;
}

#[tokio::test]
async fn a_read_only_redis_gives_503_until_it_is_a_primary_again() {
    let (fleet, traffic) = selling(Stores::private_redis().await).await;
    let nobody = Port::claim().unwrap();
    let fault = async {
        fleet.stores.redis(&["REPLICAOF", "127.0.0.1", &nobody.number().to_string()]).await;
        traffic.meets(503).await;
        traffic.meets(503).await;
        fleet[0].logs("READONLY").await;
    };
    let cure = async { _ = fleet.stores.redis(&["REPLICAOF", "NO", "ONE"]).await };
    logged_once(&fleet[0], "redis", fault, cure).await;
    traffic.flows().await;
    traffic.finish(&fleet).await;
}

#[tokio::test]
async fn a_full_redis_refuses_whole_orders_and_still_drains_its_queue() {
    let mut fleet = Fleet::on(Stores::private_redis().await, 1, |settings| settings).await;
    fleet.open_sale("s", sale(10)).await;
    fleet.audited("s").await;
    fleet.add(|settings| settings.role("api")).await;
    fleet[0].process().kill();
    let queued = fleet[1].buy("s", "early").respond_async().await.expect(202);

    let fault = async {
        fleet.stores.redis(&["CONFIG", "SET", "maxmemory", "1"]).await;
        for reply in fleet.crowd("s", 0..20).await {
            reply.refused(503, "unavailable");
        }
        fleet[0].restart().await;
        let is_stored = async || fleet[1].order("s", "early", &queued.id()).await["status"] == "unpaid";
        eventually("the queued order to be written", is_stored).await;
        fleet.audited("s").await;
        assert_eq!(fleet[1].stock("s").await["available"], 9);
    };
    let cure = async {
        fleet.stores.redis(&["CONFIG", "SET", "maxmemory", "0"]).await;
        fleet[1].buy("s", "buyer-0").await.expect(201);
    };
    logged_once(&fleet[1], "redis_memory", fault, cure).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn an_evicting_redis_is_warned_of_and_what_it_evicts_is_rebuilt() {
    let options = RedisOptions { config: vec!["maxmemory-policy allkeys-random".into()], ..Default::default() };
    let redis = Redis::start_with(servers(), options).await.unwrap();
    let (fleet, traffic) = selling(Stores::on(redis, Stores::shared_mysql().await).await).await;
    fleet[0].logs("allkeys-random").await;

    fleet.stores.redis(&["CONFIG", "SET", "maxmemory", "1"]).await;
    traffic.meets(503).await;
    assert_ne!(fleet.stores.redis.info("evicted_keys").await.unwrap(), "0");
    fleet.stores.redis(&["CONFIG", "SET", "maxmemory", "0"]).await;
    traffic.flows().await;
    traffic.finish(&fleet).await;
}

#[tokio::test]
async fn a_redis_that_denies_config_and_info_sells_all_the_same() {
    let config = vec![r#"rename-command CONFIG """#.into(), r#"rename-command INFO """#.into()];
    let redis = Redis::start_with(servers(), RedisOptions { config, ..Default::default() }).await.unwrap();
    let fleet = Fleet::on(Stores::on(redis, Stores::shared_mysql().await).await, 1, |settings| settings).await;
    fleet.open_sale("s", sale(3)).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn an_outage_ends_in_the_log_although_no_sale_needs_redis() {
    let fleet = Fleet::on(Stores::private_redis().await, 1, |settings| settings.role("api")).await;
    let fault = async {
        fleet.stores.redis.process().kill();
        fleet[0].put_sale("s", sale(1)).await.expect(201);
        fleet[0].admin_delete("/sales/s").await;
    };
    logged_once(&fleet[0], "redis", fault, async { fleet.stores.redis.restart().await.unwrap() }).await;
}

#[tokio::test]
async fn a_slow_redis_can_be_reached_again_although_logging_in_takes_longer_than_a_call_may() {
    let stores = Stores::shared().await;
    let proxy = Proxy::to(stores.redis.port()).await;
    let fleet = Fleet::on(stores, 1, |settings| settings.set("redis.url", proxy.redis_url())).await;
    fleet.open_sale("s", sale(3)).await;
    proxy.delay(Duration::from_millis(450));
    proxy.cut();
    // Whenever the login ends, some call that has waited for it is about to run out of time.
    let buy = async || fleet[0].buy("s", "buyer").respond_async().await.status < 300;
    eventually("a purchase to get through", buy).await;
    proxy.heal();
    fleet.close("s").await;
}

#[tokio::test]
async fn a_flooded_sale_on_a_slow_redis_sheds_its_own_buyers_and_nobody_else() {
    let stores = Stores::shared().await;
    let proxy = Proxy::to(stores.redis.port()).await;
    let fleet = Fleet::on(stores, 1, |settings| settings.set("redis.url", proxy.redis_url())).await;
    let node = &fleet[0];
    fleet.open_sale("flooded", sale(PLENTY)).await;
    fleet.open_sale("quiet", sale(5)).await;
    let early = node.buy_patiently("flooded", "early").await;

    // Few such orders fit into one call, so that a small crowd is a flood.
    let heavy = merged(cart(&[("item", 1)]), json!({"metadata": {"note": "x".repeat(12_000)}}));
    let flood = async || {
        let buy = |_| node.purchase("flooded", &uuid::Uuid::now_v7().to_string(), "key", heavy.clone());
        for reply in join_all((0..150).map(buy).map(|call| call.respond_async().into_future())).await {
            assert!(matches!((reply.status, reply.code()), (202, _) | (409, "paused") | (503, _)), "{reply:?}");
        }
        node.metric(r#"doorbuster_bounds_passed_total{bound="reserve_batcher"}"#).await > 0.0
    };
    proxy.delay(Duration::from_millis(400));
    eventually("buyers to be shed", &flood).await;
    let (_, bystander, payment, pause) = tokio::join!(
        flood(),
        node.buy_patiently("quiet", "bystander"),
        node.pay("flooded", &early.id(), "payment"),
        node.admin_post("/sales/flooded/pause"),
    );
    assert!(bystander.status < 300, "{bystander:?}");
    assert_eq!((payment.status, pause.status), (200, 200), "{payment:?} {pause:?}");

    proxy.heal();
    node.admin_post("/sales/flooded/resume").await.expect(200);
    fleet.audited("flooded").await;
    node.restock("flooded", "item", 5 - node.stock("flooded").await["available"].as_i64().unwrap()).await;
    fleet.close("flooded").await;
    fleet.close("quiet").await;
}
