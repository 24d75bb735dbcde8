//! While MySQL is stopped, silent or read-only, orders queue and then drain. With both stores gone a replica lives on.

use doorbuster::sandbox::Mysql;

use crate::support::*;

/// Buyers get 202 soon, in place of waiting for a commit that cannot come.
fn impatient(settings: Settings) -> Settings {
    settings.set("orders.wait_ms", 500)
}

/// Places orders that stay queued.
async fn queue_orders(fleet: &Fleet, count: usize) -> Vec<Reply> {
    fleet.crowd("s", 0..count).await.into_iter().map(|reply| reply.expect(202)).collect()
}

async fn all_become_unpaid(fleet: &Fleet, queued: &[Reply]) {
    fleet.audited("s").await;
    for order in queued {
        let buyer = order["buyer"].as_str().unwrap();
        let read = async || Some(fleet[0].order("s", buyer, &order.id()).await).filter(|reply| reply.status != 503);
        assert_eq!(eventually_some("the order", read).await.expect(200)["status"], "unpaid");
    }
}

async fn mysql_stops_for(outage: Duration) {
    let fleet = Fleet::on(Stores::private().await, 2, impatient).await;
    fleet.open_sale("s", sale(30)).await;
    let early = fleet[0].buy_patiently("s", "early").await;

    fleet.stores.mysql.process().kill();
    let queued = queue_orders(&fleet, 20).await;
    fleet[0].pay("s", &early.id(), "payment").await.refused(503, "unavailable");
    // The length of the outage is what this case is about.
    tokio::time::sleep(outage).await;
    assert_eq!(fleet[1].buy("s", "buyer-0").await.expect(202).id(), queued[0].id());
    let (started, ended) = fleet[0].outages("mysql");
    assert_eq!(started, ended + 1);

    fleet.stores.mysql.restart().await.unwrap();
    all_become_unpaid(&fleet, &queued).await;
    assert_eq!(fleet[0].pay("s", &early.id(), "payment").await.expect(200)["outcome"], "applied");
    assert!(fleet[0].outages("mysql").1 > ended);
    fleet.close("s").await;
}

#[tokio::test]
async fn orders_queue_while_mysql_is_stopped_and_drain_afterwards() {
    mysql_stops_for(Duration::ZERO).await;
}

#[tokio::test]
#[ignore = "slow: waits out a minute's outage"]
async fn no_order_fails_for_a_minute_without_mysql() {
    mysql_stops_for(Duration::from_secs(60)).await;
}

#[tokio::test]
async fn a_silent_mysql_hangs_nothing_and_the_backlog_has_a_bound() {
    let stores = Stores::shared().await;
    let proxy = Proxy::to(stores.mysql.port()).await;
    let url = stores.mysql_url_via(&proxy);
    let fleet = Fleet::on(stores, 2, |s| impatient(s).set("mysql.url", url).set("orders.max_backlog", 10)).await;
    fleet.open_sale("s", sale(20)).await;
    let early = fleet[0].buy_patiently("s", "early").await;
    fleet.audited("s").await;
    let stock = || fleet[0].admin_get("/sales/s/stock");
    eventually("Redis to learn that it is stored", async || stock().await["backlog"]["orders"] == 0).await;

    proxy.silence();
    let queued = queue_orders(&fleet, 10).await;
    fleet[0].buy("s", "one-too-many").await.refused(503, "unavailable");
    assert_eq!(fleet[0].metric(r#"doorbuster_bounds_passed_total{bound="backlog"}"#).await, 1.0);
    fleet[0].pay("s", &early.id(), "payment").await.refused(503, "unavailable");

    proxy.heal();
    all_become_unpaid(&fleet, &queued).await;
    fleet.close("s").await;
}

/// After a failover the address leads to a new primary, while old connections still lead to the demoted one.
#[tokio::test]
async fn connections_that_turn_read_only_are_replaced() {
    let stores = Stores::on(Stores::shared_redis().await, Mysql::start(servers()).await.unwrap()).await;
    // An account with every privilege may write to a read-only server.
    stores.sql("CREATE USER shop IDENTIFIED BY 'password'").await;
    stores.sql(&format!("GRANT ALL ON {}.* TO shop", stores.database)).await;
    let url = format!("mysql://shop:password@127.0.0.1:{}/{}", stores.mysql.port(), stores.database);
    let fleet = Fleet::on(stores, 1, |settings| impatient(settings).set("mysql.url", url)).await;
    fleet.open_sale("s", sale(15)).await;
    let early = fleet[0].buy_patiently("s", "early").await;

    let connections = "FROM information_schema.processlist WHERE user = 'shop'";
    let newest = fleet.stores.count(&format!("SELECT MAX(id) {connections}")).await;
    fleet.stores.sql("SET GLOBAL read_only = 1").await;
    let queued = queue_orders(&fleet, 10).await;
    fleet[0].pay("s", &early.id(), "payment").await.refused(503, "unavailable");
    let old = format!("SELECT COUNT(*) {connections} AND id <= {newest}");
    eventually("the old connections to go", async || fleet.stores.count(&old).await == 0).await;
    fleet[0].order("s", "early", &early.id()).await.expect(200);
    assert_eq!(fleet[0].outages("mysql_writes"), (1, 0), "{}", fleet[0].log());

    fleet.stores.sql("SET GLOBAL read_only = 0").await;
    all_become_unpaid(&fleet, &queued).await;
    assert_eq!(fleet[0].outages("mysql_writes"), (1, 1));
    fleet.close("s").await;
}

#[tokio::test]
async fn with_both_stores_gone_a_replica_lives_refuses_stops_starts_and_recovers() {
    let fleet = Fleet::on(Stores::private().await, 3, impatient).await;
    let (redis, mysql) = (&fleet.stores.redis, &fleet.stores.mysql);
    fleet.open_sale("s", sale(10)).await;
    let early = fleet[0].buy_patiently("s", "early").await;

    // Frozen stores are the harder case for a stop: nothing fails by itself.
    redis.process().freeze();
    mysql.process().freeze();
    let (purchase, exit) = tokio::join!(fleet[0].buy("s", "late").into_future(), fleet[1].process().stop());
    purchase.refused(503, "unavailable");
    assert!(exit.unwrap().success());

    redis.process().kill();
    mysql.process().kill();
    for path in ["/healthz", "/readyz"] {
        fleet[0].get(path).await.expect(200);
    }
    fleet[0].buy("s", "late").await.refused(503, "unavailable");
    fleet[0].order("s", "early", &early.id()).await.refused(503, "unavailable");
    fleet[0].pay("s", &early.id(), "payment").await.refused(503, "unavailable");
    assert!(fleet[2].process().stop().await.unwrap().success());

    let newcomer = Node::spawn(&fleet.settings);
    eventually("the newcomer to live", async || {
        newcomer.get("/healthz").try_send().await.is_ok_and(|r| r.status == 200)
    })
    .await;
    newcomer.get("/readyz").await.expect(503);
    newcomer.buy("s", "early").await.refused(503, "unavailable");

    tokio::try_join!(redis.restart_empty(), mysql.restart()).unwrap();
    newcomer.replica.await_ready().await.unwrap();
    assert_eq!(newcomer.buy_patiently("s", "early").await.expect(200).id(), early.id());
    fleet.close("s").await;
}
