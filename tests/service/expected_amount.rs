//! `expected_amount`: a buyer is never charged an amount other than the one that they were shown.

use crate::support::*;

fn purchase_at(api: &Api, buyer: &str, expected_amount: u64) -> Call {
    api.purchase("s", buyer, "key", merged(cart(&[("item", 1)]), json!({"expected_amount": expected_amount})))
}

async fn set_price(api: &Api, price: u64) {
    api.edit("s", json!({"items": [merged(item("item", 5), json!({"price": price}))]})).await.expect(200);
}

/// Replica 1 caches the price 1000 while the sale has `price`: it gets neither Redis's messages nor MySQL's catalog.
async fn start_with_stale_price(price: u64) -> (Fleet, [Proxy; 2]) {
    let mut fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;
    let redis = Proxy::to(fleet.stores.redis.port()).await;
    let mysql = Proxy::to(fleet.stores.mysql.port()).await;
    let mysql_url = fleet.stores.mysql_url_via(&mysql);
    fleet
        .add(|settings| {
            let settings = settings.role("api").set("cache.refresh_ms", 600_000);
            settings.set("redis.url", redis.redis_url()).set("mysql.url", mysql_url)
        })
        .await;
    fleet[1].won("s", "first").await;
    mysql.refuse();
    eventually("the subscription to open", async || redis.silence_matching("SUBSCRIBE") > 0).await;
    set_price(&fleet[0], price).await;
    assert_eq!(fleet[1].get("/v1/sales/s").await["items"][0]["price"], 1000);
    (fleet, [redis, mysql])
}

#[tokio::test]
async fn mismatch_creates_no_order() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(5)).await;

    for expected_amount in [0, 999, 1001, 999] {
        purchase_at(api, "ann", expected_amount).await.refused(409, "price_changed");
    }

    api.awaits_stock("s", [5, 5, 0, 0]).await;
    assert_eq!(stored(|| purchase_at(api, "ann", 1000)).await["amount"], 1000);
    fleet.close("s").await;
}

#[tokio::test]
async fn amount_covers_whole_cart() {
    let fleet = Fleet::start(1).await;
    let items = json!([item("item", 5), merged(item("hat", 5), json!({"price": 7}))]);
    fleet.open_sale("s", merged(sale(0), json!({"limit_per_buyer": 3, "items": items}))).await;
    let purchase = |amount: u64| {
        let body = merged(cart(&[("item", 2), ("hat", 1)]), json!({"expected_amount": amount}));
        fleet[0].purchase("s", "ann", "key", body)
    };

    purchase(1007).await.refused(409, "price_changed");
    assert_eq!(stored(|| purchase(2007)).await["amount"], 2007);
}

#[tokio::test]
async fn replay_ignores_price_change() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(5)).await;
    let order = stored(|| purchase_at(api, "ann", 1000)).await;

    set_price(api, 9000).await;

    assert_eq!(purchase_at(api, "ann", 1000).await.expect(200).body, order.body);
    purchase_at(api, "bob", 1000).await.refused(409, "price_changed");
}

#[tokio::test]
async fn stale_replica_rejects_old_price() {
    for price in [9000, 100] {
        let (fleet, _proxies) = start_with_stale_price(price).await;
        purchase_at(&fleet[1], "ann", 1000).respond_async().await.refused(409, "price_changed");
        fleet[0].awaits_stock("s", [5, 4, 1, 0]).await;
    }
}

#[tokio::test]
async fn stale_replica_accepts_new_price() {
    for price in [9000, 100] {
        let (fleet, _proxies) = start_with_stale_price(price).await;
        assert_eq!(purchase_at(&fleet[1], "ann", price).respond_async().await.expect(202)["amount"], price);
    }
}

#[tokio::test]
async fn invalid_amount_gets_400() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;

    for amount in [json!(-1), json!(10.5), json!("1000"), json!(1_u64 << 53)] {
        let body = merged(cart(&[("item", 1)]), json!({"expected_amount": amount}));
        let response = fleet[0].purchase("s", "ann", "key", body).await.refused(400, "invalid_request");
        assert!(response.text.contains("expected_amount"), "{response:?}");
    }
}
