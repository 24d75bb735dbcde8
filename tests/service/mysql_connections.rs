//! Which MySQL connections a replica opens, keeps and closes after a freeze, a failover or a failed statement.

use doorbuster::sandbox::Mysql;
use futures_util::future::join_all;

use crate::support::*;

const BINLOG_READERS: &str = "SELECT COUNT(*) FROM information_schema.processlist WHERE command = 'Binlog Dump'";

async fn start_private_stores() -> Stores {
    Stores::on(Stores::shared_redis().await, Mysql::start(servers()).await.unwrap()).await
}

async fn start_proxied_api(stores: Stores) -> (Fleet, Proxy) {
    let proxy = Proxy::to(stores.mysql.port()).await;
    let url = stores.mysql_url_via(&proxy);
    (Fleet::on(stores, 1, |settings| rarely_reconciling(settings).role("api").set("mysql.url", url)).await, proxy)
}

/// Returns a fleet on one server, its proxy, and a second server with the same account and the sale `promoted`.
async fn prepare_failover(role: &str) -> (Fleet, Proxy, Stores) {
    let (old, mut promoted) = tokio::join!(start_private_stores(), start_private_stores());
    promoted.sql(&format!("CREATE DATABASE {}", old.database)).await;
    promoted.database = old.database.clone();
    for stores in [&old, &promoted] {
        stores.sql("CREATE USER shop IDENTIFIED BY 'password'; GRANT ALL ON *.* TO shop").await;
    }
    let creator = Fleet::on(promoted.clone(), 1, |settings| settings.role("api")).await;
    creator.open_sale("promoted", sale(1)).await;
    let proxy = Proxy::to(old.mysql.port()).await;
    let url = format!("mysql://shop:password@127.0.0.1:{}/{}", proxy.port(), old.database);
    (Fleet::on(old, 1, |settings| settings.role(role).set("mysql.url", url)).await, proxy, promoted)
}

async fn get_aborted_connects(stores: &Stores) -> Value {
    stores.sql("SHOW GLOBAL STATUS LIKE 'Aborted_connects'").await[0][1].clone()
}

/// The ids of the other connections to this test's database.
async fn list_connection_ids(stores: &Stores) -> Vec<Vec<Value>> {
    stores.sql("SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()").await
}

/// MySQL exempts 127.0.0.1 from `max_connect_errors`, so this counts the interrupted handshakes themselves.
#[tokio::test]
async fn a_freeze_aborts_no_handshake() {
    let mut fleet = Fleet::on(start_private_stores().await, 1, |settings| settings).await;
    fleet.open_sale("s", sale(1)).await;
    let aborted_before = get_aborted_connects(&fleet.stores).await;

    fleet.stores.mysql.process().freeze();
    fleet.nodes.push(Node::spawn(&fleet.settings));
    for _ in 0..3 {
        for reply in join_all((0..6).map(|_| fleet[0].admin_get("/sales").into_future())).await {
            reply.refused(503, "unavailable");
        }
    }
    assert!(fleet[0].is_in_outage("mysql"));
    fleet.stores.mysql.process().thaw();

    fleet[1].replica.await_ready().await.unwrap();
    answered(|| fleet[0].admin_get("/sales")).await.expect(200);
    assert_eq!(get_aborted_connects(&fleet.stores).await, aborted_before);
}

#[tokio::test]
async fn callers_share_one_attempt_while_unreachable() {
    let (fleet, proxy) = start_proxied_api(Stores::shared().await).await;
    proxy.refuse();
    eventually("the outage", async || fleet[0].is_in_outage("mysql")).await;
    proxy.heal();
    proxy.silence();
    let accepted_before = proxy.accepted();

    for reply in join_all((0..6).map(|_| fleet[0].admin_get("/sales").into_future())).await {
        reply.refused(503, "unavailable");
    }

    // One may have started before `accepted_before` was read.
    assert!(proxy.accepted() <= accepted_before + 1, "{} attempts", proxy.accepted() - accepted_before);
}

#[tokio::test]
async fn a_stalled_attempt_does_not_block_a_failover() {
    let (fleet, proxy) = start_proxied_api(Stores::shared().await).await;
    let frozen = Proxy::to(fleet.stores.mysql.port()).await;
    frozen.silence();
    proxy.redirect(frozen.port());
    eventually("a stalled attempt", async || frozen.accepted() > 0 && fleet[0].is_in_outage("mysql")).await;

    proxy.redirect_new_connections(fleet.stores.mysql.port());

    answered(|| fleet[0].admin_get("/sales")).await.expect(200);
}

#[tokio::test]
async fn an_api_replica_leaves_a_demoted_server() {
    let (fleet, proxy, promoted) = prepare_failover("api").await;
    join_all((0..6).map(|_| fleet[0].admin_get("/sales").into_future())).await;

    fleet.stores.sql("SET GLOBAL read_only = 1").await;
    proxy.redirect_new_connections(promoted.mysql.port());

    eventually("the old connections to close", async || list_connection_ids(&fleet.stores).await.is_empty()).await;
    fleet[0].admin_get("/sales/promoted").await.expect(200);
    eventually("the cache to load the sale", async || fleet[0].get("/v1/sales/promoted").await.status == 200).await;
}

#[tokio::test]
async fn the_binlog_reader_leaves_a_demoted_server() {
    let (fleet, proxy, promoted) = prepare_failover("worker").await;
    fleet[0].logs("following the binlog").await;

    // The address moves only after the reader has reconnected to the read-only server.
    let newest_id = fleet.stores.count("SELECT CONNECTION_ID()").await;
    fleet.stores.sql("SET GLOBAL read_only = 1").await;
    let new_readers = format!("{BINLOG_READERS} AND id > {newest_id}");
    eventually("the reader to reconnect", async || fleet.stores.count(&new_readers).await > 0).await;
    proxy.redirect_new_connections(promoted.mysql.port());

    eventually("the old connections to close", async || list_connection_ids(&fleet.stores).await.is_empty()).await;
    eventually("the reader to move", async || promoted.count(BINLOG_READERS).await > 0).await;
}

#[tokio::test]
async fn a_sole_read_only_server_serves_reads() {
    let (fleet, proxy) = start_proxied_api(start_private_stores().await).await;
    fleet.open_sale("s", sale(1)).await;
    fleet.stores.sql("SET GLOBAL read_only = 1").await;
    let accepted_before = proxy.accepted();

    eventually("several reconnects", async || {
        fleet[0].admin_get("/sales/s").await.expect(200);
        proxy.accepted() > accepted_before + 6
    })
    .await;

    assert_eq!(fleet[0].outages("mysql"), (0, 0));
}

/// `fail_request` must make one admin read fail.
async fn assert_failure_is_isolated(fail_request: impl AsyncFnOnce(&Fleet, &Proxy)) {
    let (fleet, proxy) = start_proxied_api(Stores::shared().await).await;
    fleet.open_sale("s", sale(1)).await;
    fleet[0].admin_get("/sales").await.expect(200);
    let ids_before = list_connection_ids(&fleet.stores).await;

    fail_request(&fleet, &proxy).await;

    fleet[0].logs("a MySQL statement failed").await;
    fleet[0].admin_get("/sales").await.expect(200);
    let ids_after = list_connection_ids(&fleet.stores).await;
    let closed_count = ids_before.iter().filter(|id| !ids_after.contains(id)).count();
    assert!(ids_before.len() > 2 && closed_count <= 1, "{ids_before:?} became {ids_after:?}");
    assert_eq!([fleet[0].outages("mysql"), fleet[0].outages("mysql_writes")], [(0, 0); 2]);
}

#[tokio::test]
async fn an_sql_error_closes_one_connection() {
    assert_failure_is_isolated(async |fleet, _| {
        fleet.stores.sql("RENAME TABLE orders TO renamed_orders").await;
        fleet[0].admin_get("/sales/s/orders").await.refused(503, "unavailable");
        fleet.stores.sql("RENAME TABLE renamed_orders TO orders").await;
    })
    .await;
}

#[tokio::test]
async fn a_read_timeout_closes_one_connection() {
    assert_failure_is_isolated(async |fleet, proxy| {
        proxy.hold_reply("FROM orders");
        fleet[0].admin_get("/sales/s/orders").await.refused(503, "unavailable");
    })
    .await;
}

#[tokio::test]
async fn repeated_write_timeouts_are_an_outage() {
    let (fleet, proxy) = start_proxied_api(Stores::shared().await).await;
    fleet.open_sale("s", sale(1)).await;

    for _ in 0..2 {
        proxy.hold_reply(COMMIT);
        fleet[0].restock("s", "item", 1).await.refused(503, "unavailable");
    }

    assert_eq!([fleet[0].outages("mysql"), fleet[0].outages("mysql_writes")], [(0, 0), (1, 0)]);
}
