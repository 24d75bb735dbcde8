//! Buying: exactly the stock is sold, each key has one order, and an order keeps what was bought.

use std::collections::HashSet;

use futures_util::{StreamExt, future::join_all, stream};
use mysql_async::prelude::Queryable;

use crate::support::*;

/// The crowd test's check, on the rows themselves: the units that orders hold beyond the stock.
async fn oversold(fleet: &Fleet, stock: i64) -> i64 {
    fleet.stores.count("SELECT SUM(quantity) FROM order_items").await - stock
}

#[tokio::test]
async fn five_thousand_buyers_leave_exactly_800_orders_and_each_retry_finds_its_own() {
    let fleet = Fleet::start(3).await;
    fleet.open_sale("s", sale(800)).await;

    let attempts = stream::iter(0..5000).map(async |n| {
        let buyer = format!("buyer-{n}");
        let reply = fleet[n % 3].buy_patiently("s", &buyer).await;
        (buyer, reply)
    });
    let replies: Vec<_> = attempts.buffer_unordered(64).collect().await;
    let (winners, losers): (Vec<_>, Vec<_>) = replies.into_iter().partition(|(_, reply)| reply.status < 300);

    assert_eq!(winners.len(), 800);
    assert!(losers.iter().all(|(_, reply)| reply.code() == "sold_out"));
    assert_eq!(fleet.stores.count("SELECT COUNT(*) FROM orders").await, 800);
    assert_eq!(oversold(&fleet, 800).await, 0);
    for replica in 0..3 {
        let api = &fleet[replica];
        api.awaits_availability("s", "held").await;
        let retries = stream::iter(&winners).for_each_concurrent(64, async |(buyer, first)| {
            assert_eq!(api.won("s", buyer).await, first.id());
        });
        retries.await;
    }
    fleet.close("s").await;
}

/// The control: buyers who look at the stock and then take it, on the same tables, fail both the check and the audit.
#[tokio::test]
async fn naive_buyers_who_check_and_then_deduct_are_seen_to_oversell() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(8)).await;
    fleet[0].won("s", "ann").await;

    let all_have_looked = tokio::sync::Barrier::new(12);
    let buyers = (0..12).map(async |n| {
        let left = fleet.stores.count("SELECT total - ordered FROM sale_items").await;
        all_have_looked.wait().await;
        if left > 0 {
            let order = format!(
                "INSERT INTO orders (sale_id, id, buyer, idempotency_key, status, currency, amount, items, \
                 created_at_ms, expires_at_ms, stored_at_ms) \
                 SELECT sale_id, x'{n:032x}', 'naive-{n}', 'key', status, currency, amount, items, \
                 created_at_ms, expires_at_ms, stored_at_ms FROM orders WHERE sale_id = 's' AND buyer = 'ann'"
            );
            let mut connection = fleet.stores.connection().await;
            connection.query_drop("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").await.unwrap();
            connection.query_drop(order).await.unwrap();
            connection.query_drop(format!("UPDATE sale_items SET ordered = total - {left} + 1")).await.unwrap();
        }
    });
    join_all(buyers).await;

    assert_eq!(oversold(&fleet, 8).await, 5);
    let audit = answered(|| fleet[0].audit("s")).await.expect(200);
    let failed = audit["checks"].as_array().unwrap().iter().filter(|check| check["ok"] == false);
    assert!(audit["ok"] == false && column(failed, "name").contains(&"no_oversell"), "{audit:?}");
}

#[tokio::test]
async fn one_buyer_with_200_keys_on_two_replicas_gets_one_order() {
    let fleet = Fleet::start(2).await;
    fleet.open_sale("s", sale(5)).await;

    let attempts =
        (0..200).map(async |n| fleet[n % 2].purchase("s", "greedy", &format!("key-{n}"), cart(&[("item", 1)])).await);
    let replies = join_all(attempts).await;

    assert_eq!(replies.iter().filter(|reply| reply.status < 300).count(), 1);
    assert!(replies.iter().all(|reply| reply.status < 300 || reply.code() == "limit_reached"));
    fleet[0].awaits_stock("s", [5, 4, 1, 0]).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn one_key_sent_many_times_at_once_makes_one_order() {
    let fleet = Fleet::start(2).await;
    fleet.open_sale("s", merged(sale(50), json!({"limit_per_buyer": 50}))).await;

    let replies = join_all((0..40).map(async |n| fleet[n % 2].buy("s", "ann").await)).await;

    assert_eq!(replies.iter().map(Reply::id).collect::<HashSet<_>>().len(), 1);
    assert!(replies.iter().filter(|reply| reply.status == 201).count() <= 1, "only one answer is the first");
    fleet[0].awaits_stock("s", [50, 49, 1, 0]).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn an_order_keeps_its_prices_its_buyer_and_its_address() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    let items = json!([item("item", 9), {"id": "hat", "name": "Chapeau d'été", "price": 250, "stock": 9}]);
    fleet.open_sale("s", merged(sale(0), json!({"limit_per_buyer": 9, "items": items}))).await;
    let token =
        token_with(json!({"sub": "ann", "name": "Ann Ø", "email": "a@x.test", "address": {"locality": "Oslo"}}));
    let buy = |key: &str, body: Value| api.post("/v1/sales/s/orders").bearer(&token).key(key).json(body);

    let body = json!({"items": [{"item": "item"}, {"item": "hat", "quantity": 2}], "metadata": {"size": 42}});
    let order = buy("one", body).await.expect(201);

    let location = format!("/v1/sales/s/orders/{}", order.id());
    assert_eq!(order.header("location"), location);
    assert_eq!(order.header("cache-control"), "no-store");
    let expected = json!({
        "id": order["id"], "sale": "s", "buyer": "ann", "status": "unpaid", "amount": 1500, "currency": "EUR",
        "items": [
            {"item": "item", "name": "Name of item", "quantity": 1, "price": 1000},
            {"item": "hat", "name": "Chapeau d'été", "quantity": 2, "price": 250},
        ],
        "name": "Ann Ø", "email": "a@x.test", "address": {"locality": "Oslo"}, "metadata": {"size": 42},
        "created_at": order["created_at"], "expires_at": order["expires_at"], "payments": [],
    });
    assert_eq!(order.body, expected);
    assert!(instant(&order["expires_at"]) > instant(&order["created_at"]));

    let dearer = json!([item("item", 9), {"id": "hat", "name": "Hat", "price": 999, "stock": 9}]);
    api.edit("s", json!({"items": dearer})).await.expect(200);
    assert_eq!(api.get(&location).buyer("ann").await.expect(200).body, expected);
    let second = buy("two", json!({"items": [{"item": "hat"}], "address": {"locality": "Bergen"}})).await.expect(201);
    assert_eq!((&second["amount"], &second["address"]), (&json!(999), &json!({"locality": "Bergen"})));
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_cart_is_all_or_nothing_and_limits_count_every_line() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    let items = json!([item("item", 9), item("rare", 1), merged(item("capped", 9), json!({"limit_per_buyer": 1}))]);
    fleet.open_sale("s", merged(sale(0), json!({"limit_per_buyer": 3, "items": items}))).await;

    api.purchase("s", "ann", "1", cart(&[("item", 1), ("rare", 2)])).await.refused(409, "not_enough_stock");
    api.purchase("s", "ann", "2", cart(&[("item", 3), ("rare", 1)])).await.refused(409, "limit_reached");
    api.purchase("s", "ann", "3", cart(&[("capped", 1), ("capped", 1)])).await.refused(409, "limit_reached");
    stored(|| api.purchase("s", "ann", "4", cart(&[("capped", 1), ("rare", 1)]))).await;
    api.purchase("s", "ann", "5", cart(&[("capped", 1)])).await.refused(409, "limit_reached");
    api.purchase("s", "ann", "6", cart(&[("item", 2)])).await.refused(409, "limit_reached");
    api.purchase("s", "bob", "1", cart(&[("item", 1), ("rare", 1)])).await.refused(409, "sold_out");

    api.awaits_stock("s", [9, 9, 0, 0]).await;
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_queued_order_is_found_by_its_buyer_and_is_not_payable_until_it_is_stored() {
    let mut fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;
    let api = fleet.without_keeper().await;

    let asked = api.purchase("s", "ann", "key", cart(&[("item", 1)])).respond_async().await.expect(202);
    let overdue = api.buy("s", "bob").await.expect(202);

    for (buyer, reply) in [("ann", &asked), ("bob", &overdue)] {
        assert_eq!(reply["status"], "queued");
        assert!(reply.header("retry-after").parse::<u32>().is_ok());
        assert_eq!(api.get(reply.header("location")).buyer(buyer).await.expect(200)["status"], "queued");
        assert_eq!(api.get("/v1/sales/s/orders").buyer(buyer).await["data"], json!([reply.body]));
        assert_eq!(api.buy("s", buyer).await.expect(202).id(), reply.id());
    }
    assert_eq!(api.stock("s").await["queued"], 2);
    api.pay("s", &asked.id(), "early").await.refused(503, "unavailable");
    assert_eq!(fleet.stores.count("SELECT COUNT(*) FROM orders").await, 0);

    fleet.add(|s| s).await;
    eventually("the order to be stored", async || {
        api.get(asked.header("location")).buyer("ann").await["status"] == "unpaid"
    })
    .await;
    assert_eq!(api.pay("s", &asked.id(), "early").await.expect(200)["outcome"], "applied");
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_queued_order_fails_if_a_cut_takes_its_unit_first() {
    let mut fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(1)).await;
    let api = fleet.without_keeper().await;
    let order = api.buy("s", "ann").await.expect(202);

    fleet.stores.sql("UPDATE sale_items SET total = 0").await;
    fleet.add(|s| s).await;

    eventually("the order to fail", async || api.buy("s", "ann").await.code() == "order_failed").await;
    assert_eq!(api.get(order.header("location")).buyer("ann").await["status"], "failed");
    assert_eq!(api.pay("s", &order.id(), "p").await.expect(200)["outcome"], "refund_due");
    api.restock("s", "item", 1).await.expect(200);
    api.wins_soon("s", "ann", "another key").await;
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_buyer_cannot_see_cancel_or_replay_the_order_of_another() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(9)).await;
    fleet.open_sale("other", sale(9)).await;
    let order = api.won("s", "ann").await;

    api.get(&format!("/v1/sales/s/orders/{order}")).buyer("bob").await.refused(404, "order_not_found");
    api.cancel("s", "bob", &order).await.refused(404, "order_not_found");
    api.get(&format!("/v1/sales/other/orders/{order}")).buyer("ann").await.refused(404, "order_not_found");
    api.pay("other", &order, "p").await.refused(404, "order_not_found");
    assert_eq!(api.get("/v1/sales/s/orders").buyer("bob").await["data"], json!([]));

    // All use one key. MySQL's usual collations would take these for one buyer.
    let mut orders = HashSet::from([order]);
    for buyer in ["bob", "Ann", "ann ", "änn", "ann'; --\\", "a\u{0}\n:|,", &"é".repeat(127)] {
        let id = api.won("s", buyer).await;
        assert_eq!(api.record("s", &id).await["buyer"], buyer);
        assert_eq!(api.won("s", buyer).await, id);
        assert!(orders.insert(id), "{buyer:?} got the order of another");
    }
    fleet.close("s").await;
}

#[tokio::test]
async fn a_buyer_who_keeps_cancelling_runs_out_of_orders() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", merged(sale(200), json!({"limit_per_buyer": 50}))).await;
    let buy = |key: usize| api.purchase("s", "ann", &key.to_string(), cart(&[("item", 1)]));

    for round in 0..3 {
        let orders = (50 * round..50 * (round + 1)).map(async |key| {
            let order = stored(|| buy(key)).await.id();
            answered(|| api.cancel("s", "ann", &order)).await.expect(200);
        });
        join_all(orders).await;
        api.awaits_stock("s", [200, 200, 0, 0]).await;
    }

    buy(150).await.refused(409, "limit_reached");
    assert_eq!(buy(0).await.expect(200)["status"], "cancelled");
    let first = api.get("/v1/sales/s/orders").buyer("ann").await;
    let rest = api.get(&format!("/v1/sales/s/orders?after={}", first["next"].as_str().unwrap())).buyer("ann").await;
    assert_eq!([&first, &rest].map(|page| page["data"].as_array().unwrap().len()), [100, 50]);
    api.won("s", "bob").await;
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_key_is_the_same_bare_or_quoted_and_otherwise_compared_byte_for_byte() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", merged(sale(9), json!({"limit_per_buyer": 9}))).await;
    let order =
        async |key: &str| stored(|| fleet[0].purchase("s", "ann", key, cart(&[("item", 1)]))).await["id"].clone();

    assert_eq!(order("abc").await, order("\"abc\"").await);
    assert_ne!(order("abc").await, order("ABC").await);
    assert_eq!(order(&"k".repeat(255)).await, order(&"k".repeat(255)).await);
    fleet[0].awaits_stock("s", [9, 6, 3, 0]).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn the_shops_back_end_buys_under_the_same_rules_and_keys_as_the_buyer() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(5)).await;
    let for_ann = merged(cart(&[("item", 1)]), json!({"buyer": "ann"}));
    let buy = |key: &str, body: &Value| api.admin_post("/sales/s/orders").bearer(SHOP_KEY).key(key).json(body.clone());

    let order = stored(|| buy("key", &for_ann)).await;

    assert_eq!(order["buyer"], "ann");
    assert_eq!(api.buy("s", "ann").await.expect(200).id(), order.id());
    buy("second", &for_ann).await.refused(409, "limit_reached");
    buy("third", &cart(&[("item", 1)])).await.refused(400, "invalid_request");
    api.purchase("s", "bob", "key", for_ann).await.refused(400, "invalid_request");
    fleet.close("s").await;
}
