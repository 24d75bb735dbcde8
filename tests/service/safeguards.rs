//! The rules that keep the promises when Redis is wrong and nobody has noticed yet: one test for each race.

use doorbuster::model::{SaleId, Unavailable};
use mysql_async::prelude::Queryable;

use crate::support::*;

/// A sale whose queue nobody drains until a test adds a worker.
async fn without_a_keeper(replicas: usize, body: Value) -> Fleet {
    let fleet = Fleet::with(replicas, |settings| rarely_reconciling(settings).role("api")).await;
    fleet.open_sale("s", body).await;
    fleet
}

fn worker(settings: Settings) -> Settings {
    settings.role("worker")
}

/// A sale whose keeper has made its first comparison, and will not make another.
async fn unwatched(stock: u64) -> (Fleet, Reply) {
    let fleet = Fleet::with(1, rarely_reconciling).await;
    fleet.open_sale("s", sale(stock)).await;
    let first = fleet[0].buy("s", "first").await.expect(201);
    (fleet, first)
}

async fn refused_by_mysql(fleet: &Fleet, statement: &str) -> String {
    fleet.stores.connection().await.query_drop(statement).await.unwrap_err().to_string()
}

/// Whether the replica turns a stranger away from its cache.
async fn has_flag(node: &Api) -> bool {
    let before = node.metric("doorbuster_cache_hits_total").await;
    let reply = node.buy("s", "stranger").await;
    assert!(matches!(reply.code(), "sold_out" | "unavailable"), "{reply:?}");
    node.metric("doorbuster_cache_hits_total").await > before
}

#[tokio::test]
async fn mysql_refuses_units_that_only_redis_has() {
    let (fleet, _) = unwatched(2).await;
    let item = fleet.stores.key("s", "item:item");
    fleet.stores.redis(&["HINCRBY", &item, "total", "5"]).await;
    fleet[0].buy("s", "second").await.expect(201);

    fleet[0].buy("s", "third").await.refused(409, "order_failed");

    assert!(refused_by_mysql(&fleet, "UPDATE sale_items SET ordered = 3").await.contains("never_oversold"));
    assert!(refused_by_mysql(&fleet, "UPDATE sale_items SET total = 1").await.contains("never_oversold"));
    fleet.stores.redis(&["DEL", &item]).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn mysql_keeps_a_buyers_key_and_limit_when_redis_forgets_the_buyer() {
    let (fleet, first) = unwatched(3).await;
    let forget = async || assert_eq!(fleet.stores.redis(&["HDEL", &fleet.stores.key("s", "buyers"), "first"]).await, 1);

    forget().await;
    assert_eq!(fleet[0].buy("s", "first").await.expect(200).id(), first.id());
    forget().await;
    fleet[0].purchase("s", "first", "other", cart(&[("item", 1)])).await.refused(409, "order_failed");

    let columns =
        "sale_id, buyer, idempotency_key, status, currency, amount, items, created_at_ms, expires_at_ms, stored_at_ms";
    let copy = format!("INSERT INTO orders (id, {columns}) SELECT REVERSE(id), {columns} FROM orders");
    assert!(refused_by_mysql(&fleet, &copy).await.contains("by_key"));
    fleet.close("s").await;
    assert_eq!(fleet.stores.count("SELECT COUNT(*) FROM orders WHERE status = 'unpaid'").await, 3);
}

#[tokio::test]
async fn a_cursor_that_passes_a_lost_order_does_not_confirm_it() {
    let mut fleet = without_a_keeper(1, sale(3)).await;
    let backup = fleet.stores.back_up("s").await;
    let waiting = tokio::spawn(fleet[0].buy("s", "lost").into_future());
    let own =
        async || fleet[0].get("/v1/sales/s/orders").buyer("lost").await["data"][0]["id"].as_str().map(String::from);
    let lost = eventually_some("the order to be queued", own).await;
    backup.restore().await;

    // This order gets the lost one's number in the queue.
    fleet[0].buy("s", "next").respond_async().await.expect(202);
    fleet.add(worker).await;
    fleet[0].buy_patiently("s", "next").await.expect(200);

    fleet[0].order("s", "lost", &lost).await.refused(404, "order_not_found");
    let second_try = fleet[0].buy("s", "lost").await.expect(201);
    let first_try = waiting.await.unwrap();
    assert!(first_try.status == 202 || (first_try.status, first_try.id()) == (200, second_try.id()), "{first_try:?}");
    fleet.close("s").await;
}

#[tokio::test]
async fn a_rewound_queue_that_uses_a_number_again_is_found_by_its_hash() {
    // With one new order the queue ends at MySQL's cursor; with two, an entry seems to continue it.
    for newcomers in [&["y"][..], &["y", "z"]] {
        let mut fleet = without_a_keeper(1, sale(2)).await;
        let stores = fleet.stores.clone();
        let backup = stores.back_up("s").await;
        fleet.add(worker).await;
        let x = fleet[0].buy("s", "x").await.expect(201);
        fleet[1].process().stop().await.unwrap();

        backup.restore().await;
        for buyer in newcomers {
            fleet[0].buy("s", buyer).respond_async().await.expect(202);
        }
        fleet[1].restart().await;

        fleet[0].buy_patiently("s", "y").await.expect(200);
        fleet.close("s").await;
        assert_eq!(fleet[1].rebuilds("broken_link").await, 1.0);
        assert_eq!(fleet[0].buy("s", "x").await.expect(200).id(), x.id());
        assert_eq!(
            stores.count("SELECT COUNT(*) FROM orders WHERE status = 'failed'").await,
            newcomers.len() as i64 - 1
        );
    }
}

#[tokio::test]
async fn a_write_that_was_decided_before_a_new_epoch_cannot_undo_it() {
    let (fleet, _) = unwatched(3).await;
    let (epoch, mut rival) = (fleet.stores.epoch("s").await, fleet.stores.connection().await);
    let fence = "UPDATE sale_states SET epoch = epoch + 1, cursor_number = 0, cursor_hash = 0, cursor_units = 0";
    rival.query_drop(format!("BEGIN; {fence}")).await.unwrap();
    fleet[0].buy("s", "second").respond_async().await.expect(202);
    await_lock_wait(&fleet).await;

    rival.query_drop("COMMIT").await.unwrap();

    fleet[0].buy_patiently("s", "second").await.expect(200);
    fleet.close("s").await;
    assert!(fleet.stores.epoch("s").await > epoch + 1);
}

async fn await_lock_wait(fleet: &Fleet) {
    eventually("the keeper to wait for the sale's row", async || fleet.stores.lock_waits().await > 0).await;
}

#[tokio::test]
async fn a_rebuild_touches_redis_only_after_mysql_has_its_epoch_and_keeps_the_queued_orders() {
    let mut fleet = without_a_keeper(1, sale(3)).await;
    let queued = fleet[0].buy("s", "queued").respond_async().await.expect(202);
    let (epoch, mut holder) = (fleet.stores.epoch("s").await, fleet.stores.connection().await);
    holder.query_drop("BEGIN; SELECT 1 FROM sale_states FOR UPDATE").await.unwrap();
    fleet.stores.redis(&["DEL", &fleet.stores.key("s", "winners")]).await;

    fleet.add(worker).await;
    await_lock_wait(&fleet).await;
    assert_eq!(fleet.stores.redis(&["HGET", &fleet.stores.key("s", "state"), "epoch"]).await, epoch.to_string());
    holder.query_drop("COMMIT").await.unwrap();

    assert_eq!(fleet[0].buy_patiently("s", "queued").await.expect(200).id(), queued.id());
    fleet.close("s").await;
}

#[tokio::test]
async fn a_late_delete_writes_no_key_and_spares_a_namesake() {
    let stores = Stores::shared().await;
    let (redis, sale) = (stores.redis_handle(), "s".parse::<SaleId>().unwrap());
    redis.close(&sale, 3).await.unwrap().wipe().await.unwrap();

    redis.discard(&sale, 2).await.unwrap();
    assert_eq!(stores.keys().await, ["buyers", "queue", "state", "winners"].map(|name| stores.key("s", name)));
    for epoch in [5, 4] {
        redis.discard(&sale, epoch).await.unwrap();
        assert_eq!(stores.keys().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_rebuild_that_is_overtaken_or_rewound_cannot_go_on() {
    let stores = Stores::shared().await;
    let redis = stores.redis_handle();
    let sale: SaleId = "s".parse().unwrap();

    let mut overtaken = redis.close(&sale, 1).await.unwrap();
    let mut rewound = redis.close(&sale, 2).await.unwrap();
    assert_eq!(overtaken.wipe().await, Err(Unavailable::Loading));
    assert!(redis.close(&sale, 1).await.is_err());

    let backup = stores.back_up("s").await;
    rewound.wipe().await.unwrap();
    backup.restore().await;
    assert_eq!(rewound.wipe().await, Err(Unavailable::Loading));
}

#[tokio::test]
async fn changes_on_both_sides_of_a_rebuilds_snapshot_each_count_once() {
    let mut fleet = without_a_keeper(1, sale(4)).await;
    let proxy = Proxy::to(fleet.stores.mysql.port()).await;
    let url = fleet.stores.mysql_url_via(&proxy);
    fleet.add(|settings| worker(settings).set("mysql.url", url)).await;
    let orders = fleet.winners("s", 0..3).await;
    let cancel =
        async |n: usize| fleet[0].admin_post(&format!("/sales/s/orders/{}/cancel", orders[n].id())).await.expect(200);

    let (fenced, snapshot) = (proxy.hold_reply("INSERT INTO sale_states"), proxy.hold_reply("CONSISTENT SNAPSHOT"));
    fleet.stores.redis(&["DEL", &fleet.stores.key("s", "buyers")]).await;
    fenced.sprung().await;
    cancel(0).await;
    fenced.release();
    snapshot.sprung().await;
    cancel(1).await;
    snapshot.release();

    for buyer in ["buyer-0", "buyer-1"] {
        fleet[0].wins_soon("s", buyer, "again").await;
    }
    fleet.close("s").await;
    assert_eq!(fleet[1].rebuilds("wrong_count").await, 0.0);
}

#[tokio::test]
async fn the_queue_of_a_deleted_sale_never_reaches_its_namesake() {
    let mut fleet = without_a_keeper(1, merged(sale(2), json!({"rehearsal": true}))).await;
    fleet[0].buy("s", "ghost").respond_async().await.expect(202);
    let stores = fleet.stores.clone();
    let (backup, epoch) = (stores.back_up("s").await, stores.epoch("s").await);
    fleet[0].admin_delete("/sales/s").await.expect(204);
    fleet.open_sale("s", sale(2)).await;
    assert!(stores.epoch("s").await > epoch);

    backup.restore().await;
    fleet.add(worker).await;

    fleet.close("s").await;
    assert_eq!(stores.count("SELECT COUNT(*) FROM orders WHERE buyer = 'ghost'").await, 0);
}

#[tokio::test]
async fn a_flag_is_as_old_as_its_read_however_late_the_reply() {
    let stores = Stores::shared().await;
    let proxy = Proxy::to(stores.redis.port()).await;
    let fleet =
        Fleet::on(stores, 1, |settings| settings.set("redis.url", proxy.redis_url()).set("cache.refresh_ms", 50)).await;
    fleet.open_sale("s", sale(1)).await;
    fleet[0].buy("s", "winner").await.expect(201);
    eventually("a flag", async || has_flag(&fleet[0]).await).await;

    // Each reply now takes longer than a flag's life of 200 ms.
    proxy.delay(Duration::from_millis(250));
    eventually("the flag to run out", async || !has_flag(&fleet[0]).await).await;
    let probes = (0..10).map(async |n| {
        tokio::time::sleep(Duration::from_millis(50) * n).await;
        has_flag(&fleet[0]).await
    });
    assert_eq!(futures_util::future::join_all(probes).await, [false; 10]);
    proxy.heal();
    fleet.close("s").await;
}

#[tokio::test]
async fn no_flag_is_set_before_the_last_page_of_winners_is_read() {
    let mut fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(1)).await;
    let others = "for n = 1, 40 do redis.call('RPUSH', KEYS[1], string.rep('0', 16 + 8 * 1024 * 4)) end";
    for _ in 0..4 {
        fleet.stores.redis(&["EVAL", others, "1", &fleet.stores.key("s", "winners")]).await;
    }
    let winner = fleet[0].buy("s", "winner").await.expect(201);

    let proxy = Proxy::to(fleet.stores.redis.port()).await;
    proxy.delay(Duration::from_millis(50));
    let late = fleet.add(|settings| settings.role("api").set("redis.url", proxy.redis_url())).await;
    eventually("a flag", async || {
        let flagged = has_flag(late).await;
        assert_eq!(late.buy_patiently("s", "winner").await.expect(200).id(), winner.id());
        flagged
    })
    .await;
    fleet.close("s").await;
}

#[tokio::test]
async fn a_replica_notices_that_the_winners_log_is_another_of_the_same_length() {
    let mut fleet = without_a_keeper(2, sale(1)).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    let backup = fleet.stores.back_up("s").await;
    a.buy("s", "lost").respond_async().await.expect(202);
    eventually("a flag", async || has_flag(b).await).await;

    b.process().freeze();
    backup.restore().await;
    eventually("the unit to sell again", async || a.buy("s", "winner").respond_async().await.status == 202).await;
    b.process().thaw();

    eventually("the flag to spare the new winner", async || {
        has_flag(b).await && b.buy("s", "winner").await.status == 202 && has_flag(b).await
    })
    .await;
    fleet.add(worker).await;
    fleet.close("s").await;
}
