//! Running a sale from the admin API: saving, adjusting, pausing and listing, and the document that buyers see.

use doorbuster::sandbox::{Mysql, MysqlOptions};
use futures_util::future::join_all;

use crate::support::*;

fn adjust(api: &Api, key: &str, delta: i64) -> Call {
    let body = json!({"delta": delta, "reason": "counted again"});
    api.admin_post("/sales/s/items/item/adjustments").key(key).json(body)
}

#[tokio::test]
async fn saving_an_old_copy_undoes_neither_sales_nor_restocks() {
    let fleet = Fleet::start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", sale(10)).await;
    let old = a.admin_get("/sales/s").await.expect(200);
    for n in 0..5 {
        b.won("s", &format!("buyer-{n}")).await;
    }
    a.restock("s", "item", 3).await.expect(200);

    b.admin_put("/sales/s").json(merged(old.body, json!({"name": "Renamed"}))).await.expect(200);

    a.awaits_stock("s", [13, 8, 5, 0]).await;
    a.edit("s", json!({"items": [item("item", 20)]})).await.refused(409, "stock_fixed");
    a.edit("s", json!({"items": [item("other", 20)]})).await.refused(409, "stock_fixed");
    fleet.close("s").await;
}

#[tokio::test]
async fn an_adjustment_counts_once_and_cannot_cut_below_what_is_ordered() {
    let fleet = Fleet::start(2).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(2)).await;
    api.won("s", "ann").await;

    let replies = join_all((0..10).map(async |n| adjust(&fleet[n % 2], "once", 3).await)).await;

    assert!(replies.iter().all(|reply| reply.status < 300 && reply["total"] == 5));
    assert_eq!(api.events_of_type("s", "stock.adjusted").await, 1);
    adjust(api, "once", 4).await.refused(422, "idempotency_key_reused");
    adjust(api, "cut", -5).await.refused(409, "below_ordered");
    api.awaits_stock("s", [5, 4, 1, 0]).await;
    assert_eq!(adjust(api, "cut", -4).await["total"], 1);
    fleet[1].awaits_availability("s", "held").await;
    let unknown = api.admin_post("/sales/s/items/none/adjustments").key("k");
    unknown.json(json!({"delta": 1})).await.refused(404, "item_not_found");
    fleet.close("s").await;
}

#[tokio::test]
async fn items_without_orders_can_be_changed_added_and_removed() {
    let fleet = Fleet::start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", merged(sale(0), json!({"items": [item("item", 0), item("gone", 3)]}))).await;

    a.edit("s", json!({"items": [item("item", 2), item("Item", 4)]})).await.expect(200);

    b.wins_soon("s", "ann", "key").await;
    b.purchase("s", "bob", "key", cart(&[("gone", 1)])).await.refused(404, "item_not_found");
    stored(|| b.purchase("s", "bob", "key", cart(&[("Item", 1)]))).await;
    let expected = json!([
        {"id": "item", "total": 2, "available": 1, "queued": 0, "unpaid": 1, "paid": 0},
        {"id": "Item", "total": 4, "available": 3, "queued": 0, "unpaid": 1, "paid": 0},
    ]);
    eventually("the stock", async || a.admin_get("/sales/s/stock").await["items"] == expected).await;
    a.edit("s", json!({"rehearsal": true})).await.refused(409, "rehearsal_fixed");
    fleet.audited("s").await;
}

#[tokio::test]
async fn if_match_keeps_one_operator_from_overwriting_another() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    let save = |name: &str| api.admin_put("/sales/s").json(merged(sale(5), json!({"name": name})));

    save("None").header("If-Match", "*").await.refused(412, "precondition_failed");
    let first = save("First").await.expect(201);
    assert_eq!(api.admin_get("/sales/s").await.header("etag"), first.header("etag"));
    save("Second").header("If-Match", first.header("etag")).await.expect(200);
    save("Third").header("If-Match", first.header("etag")).await.refused(412, "precondition_failed");

    assert_eq!(api.admin_get("/sales/s").await["name"], "Second");
}

#[tokio::test]
async fn a_pause_stops_new_orders_only_and_outlasts_an_edit() {
    let fleet = Fleet::start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", sale(5)).await;
    let (paid, cancelled) = (a.won("s", "ann").await, a.won("s", "bob").await);

    for _ in 0..2 {
        assert_eq!(a.admin_post("/sales/s/pause").await.expect(200)["state"], "paused");
    }

    b.buy("s", "cat").await.refused(409, "paused");
    assert_eq!(b.pay("s", &paid, "p").await["outcome"], "applied");
    b.cancel("s", "bob", &cancelled).await.expect(200);
    assert_eq!(a.admin_put("/sales/s").json(sale(5)).await.expect(200)["state"], "paused");
    a.admin_post("/sales/s/resume").await.expect(200);
    b.wins_soon("s", "cat", "key").await;
    fleet.close("s").await;
}

#[tokio::test]
async fn times_mean_the_same_instant_whatever_the_zones() {
    let eastern = MysqlOptions { config: vec!["default-time-zone = '+09:00'".into()], ..MysqlOptions::default() };
    let stores = Stores::on(Stores::shared_redis().await, Mysql::start_with(servers(), eastern).await.unwrap()).await;
    let fleet = Fleet::on(stores, 1, |s| s.env("TZ", "PST8")).await;
    let api = &fleet[0];
    let window = json!({"starts_at": "2020-03-01T10:00:00+08:00", "ends_at": "2999-01-01T00:00:00-03:30"});
    fleet.open_sale("s", merged(sale(5), merged(window, json!({"payment_window_s": 600})))).await;

    let saved = api.admin_get("/sales/s").await;
    assert_eq!(
        (&saved["starts_at"], &saved["ends_at"]),
        (&json!("2020-03-01T02:00:00.000Z"), &json!("2999-01-01T03:30:00.000Z"))
    );
    let order = api.record("s", &api.won("s", "ann").await).await;
    let window = instant(&order["expires_at"]).since(instant(&order["created_at"])).as_secs();
    assert!((599..700).contains(&window), "a window of {window} s");
    fleet.close("s").await;
}

#[tokio::test]
async fn the_sale_document_is_public_and_cacheable() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(1)).await;
    api.awaits_availability("s", "available").await;

    let document = api.get("/v1/sales/s").await.expect(200);
    assert_eq!(document.header("cache-control"), "public, max-age=1");
    assert_eq!((&document["id"], &document["state"]), (&json!("s"), &json!("open")));
    assert_eq!(document["items"][0]["price"], 1000);
    let again = || api.get("/v1/sales/s").header("If-None-Match", document.header("etag"));
    again().await.expect(304);

    api.won("s", "ann").await;
    api.awaits_availability("s", "held").await;
    again().await.expect(200);
    api.get("/v1/sales/none").await.refused(404, "sale_not_found");
}

#[tokio::test]
async fn lists_filter_and_page_without_gaps_or_repeats() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    for id in ["s", "t", "u"] {
        fleet.open_sale(id, sale(9)).await;
    }
    let mut orders = Vec::new();
    for n in 0..7 {
        orders.push(api.won("s", &format!("buyer {n}")).await);
    }
    api.won("t", "buyer 0").await;
    api.pay("s", &orders[2], "pi/2+").await.expect(200);
    api.pay("s", &orders[5], "pi_5").await.expect(200);
    let ids = async |query: &str| -> Vec<String> {
        column(&api.listed("/sales/s/orders", query).await, "id").into_iter().map(String::from).collect()
    };

    assert_eq!(column(&api.listed("/sales", "limit=2").await, "id"), ["s", "t", "u"]);
    assert_eq!(ids("limit=3").await, orders);
    assert_eq!(ids("limit=3&order=desc").await, orders.iter().rev().cloned().collect::<Vec<_>>());
    assert_eq!(ids("limit=1&status=paid").await, [orders[2].clone(), orders[5].clone()]);
    assert_eq!(ids("buyer=buyer%200").await, orders[..1]);
    assert_eq!(ids("payment=pi%2F2%2B").await, orders[2..3]);
    assert!(ids("buyer=buyer%200&status=paid").await.is_empty());
    fleet.close("s").await;
}
