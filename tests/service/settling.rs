//! A sale that is over leaves Redis and still answers; a deleted one leaves nothing to its namesake.

use crate::support::*;

async fn start(replicas: usize) -> Fleet {
    Fleet::with(replicas, |s| s.set("sync.reconcile_ms", 200)).await
}

async fn end(api: &Api) {
    api.edit("s", json!({"starts_at": in_seconds(-7200), "ends_at": in_seconds(-3600)})).await.expect(200);
}

async fn leaves_redis(fleet: &Fleet) {
    eventually("the sale's keys to go", async || !fleet.stores.keys().await.iter().any(|key| key.contains("{s}")))
        .await;
}

async fn settles(fleet: &Fleet) {
    eventually("the sale to settle", async || fleet[0].admin_get("/sales/s").await["settled"] == true).await;
    leaves_redis(fleet).await;
}

#[tokio::test]
async fn a_settled_sale_answers_retries_and_late_payments_from_mysql() {
    let mut fleet = start(1).await;
    let a = fleet[0].api.clone();
    fleet.open_sale("s", sale(3)).await;
    let (paid, late, later) = (a.won("s", "ann").await, a.won("s", "bob").await, a.won("s", "cat").await);
    a.pay("s", &paid, "ann").await.expect(200);
    end(&a).await;
    fleet.expire("s", &late).await;
    assert_eq!(a.admin_get("/sales/s").await["settled"], false, "one order is still unpaid");
    fleet.expire("s", &later).await;

    settles(&fleet).await;

    fleet.add(|s| s).await;
    for api in [&a, &fleet[1].api] {
        assert_eq!(api.won("s", "ann").await, paid);
        api.purchase("s", "ann", "key", cart(&[("item", 2)])).await.refused(422, "idempotency_key_reused");
        api.purchase("s", "ann", "other", cart(&[("item", 1)])).await.refused(409, "ended");
        api.buy("s", "newcomer").await.refused(409, "ended");
        assert_eq!(api.get("/v1/sales/s/orders").buyer("bob").await["data"][0]["status"], "expired");
        assert_eq!(api.get("/v1/sales/s").await["state"], "ended");
    }
    assert_eq!(a.pay("s", &late, "bob").await["outcome"], "applied");
    a.restock("s", "item", -1).await.expect(200);
    assert_eq!(a.pay("s", &later, "cat").await["reason"], "late");
    a.awaits_stock("s", [2, 0, 0, 2]).await;
    leaves_redis(&fleet).await;
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_settled_sale_that_is_given_a_new_end_carries_on_where_it_was() {
    let fleet = start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", sale(3)).await;
    let order = a.won("s", "ann").await;
    a.pay("s", &order, "p").await.expect(200);
    end(a).await;
    settles(&fleet).await;

    a.edit("s", json!({"ends_at": in_seconds(3600)})).await.expect(200);

    b.wins_soon("s", "bob", "key").await;
    assert_eq!(b.won("s", "ann").await, order);
    b.purchase("s", "ann", "other", cart(&[("item", 1)])).await.refused(409, "limit_reached");
    b.awaits_stock("s", [3, 1, 1, 1]).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn only_a_rehearsal_or_a_sale_without_orders_can_be_deleted() {
    let fleet = start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(3)).await;
    fleet.open_sale("real", sale(3)).await;
    let order = api.won("real", "ann").await;
    api.cancel("real", "ann", &order).await.expect(200);

    api.admin_delete("/sales/real").await.refused(409, "sale_has_orders");
    api.admin_delete("/sales/s").await.expect(204);

    api.admin_get("/sales/s").await.refused(404, "sale_not_found");
    eventually("the sale to be unknown", async || api.buy("s", "ann").await.code() == "sale_not_found").await;
    assert_eq!(column(&api.listed("/sales", "").await, "id"), ["real"]);
    leaves_redis(&fleet).await;
    fleet.close("real").await;
}

#[tokio::test]
async fn deleting_a_sale_never_drops_an_order_that_is_still_queued() {
    let mut fleet = start(1).await;
    fleet.open_sale("s", sale(3)).await;
    fleet.without_keeper().await;
    let order = fleet[1].buy("s", "ann").await.expect(202);

    fleet[1].admin_delete("/sales/s").await.refused(409, "sale_has_orders");

    fleet.add(|s| s).await;
    assert_eq!(fleet[2].won("s", "ann").await, order.id());
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_sale_is_neither_deleted_nor_given_other_stock_while_redis_cannot_tell_what_is_queued() {
    let fleet = Fleet::on(Stores::private_redis().await, 1, |settings| settings).await;
    fleet.open_sale("s", sale(2)).await;
    fleet.stores.redis.process().freeze();
    fleet[0].admin_delete("/sales/s").await.refused(503, "unavailable");
    fleet[0].put_sale("s", sale(1)).await.refused(503, "unavailable");
    fleet[0].put_sale("s", merged(sale(2), json!({"name": "Renamed"}))).await.expect(200);
    fleet.stores.redis.process().thaw();
    fleet.audited("s").await;
    fleet.close("s").await;
}

#[tokio::test]
async fn the_namesake_of_a_deleted_rehearsal_starts_afresh() {
    let fleet = start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", merged(sale(1), json!({"rehearsal": true}))).await;
    let rehearsed = a.won("s", "ann").await;
    a.pay("s", &rehearsed, "p").await.expect(200);
    b.awaits_availability("s", "sold_out").await;
    let old_events = a.feed("s").await;

    a.admin_delete("/sales/s").await.expect(204);
    a.admin_put("/sales/s").json(sale(2)).await.expect(201);

    b.awaits_availability("s", "available").await;
    let order = b.wins_soon("s", "ann", "key").await;
    assert_ne!(order, rehearsed);
    assert_eq!(b.pay("s", &order, "p").await["order"]["id"], order);
    let events = a.feed("s").await;
    assert_eq!(column(&events, "type"), ["sale.updated", "order.created", "order.paid"]);
    assert!(column(&events, "id").iter().all(|id| !column(&old_events, "id").contains(id)));
    assert_eq!(fleet.stores.count("SELECT COUNT(*) FROM order_items").await, 1);
    b.awaits_stock("s", [2, 1, 0, 1]).await;
    fleet.close("s").await;
}
