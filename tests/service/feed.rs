//! The event feed: gap-free while it is being written, true to each moment, and free of erased data.

use std::{cell::Cell, collections::HashSet};

use futures_util::{StreamExt, stream};

use crate::support::*;

#[tokio::test]
async fn a_reader_that_follows_a_running_sale_misses_nothing() {
    let fleet = Fleet::start(2).await;
    fleet.open_sale("s", sale(150)).await;
    let over = Cell::new(false);

    let trade = async {
        let buyers = stream::iter(0..150).for_each_concurrent(16, async |n| {
            let (api, buyer) = (&fleet[n % 2], format!("buyer-{n}"));
            let order = api.won("s", &buyer).await;
            match n % 3 {
                0 => drop(api.pay("s", &order, &buyer).await.expect(200)),
                1 => drop(api.cancel("s", &buyer, &order).await.expect(200)),
                _ => drop(api.restock("s", "item", 1).await),
            }
        });
        buyers.await;
        over.set(true);
    };
    let follow = async {
        let mut seen: Vec<Value> = Vec::new();
        loop {
            let was_over = over.get();
            let after = seen.last().map_or(&json!(0), |event| &event["sequence"]).to_string();
            let page = fleet[1].admin_get(&format!("/sales/s/events?after={after}&limit=7")).await.expect(200);
            seen.extend(page["data"].as_array().unwrap().iter().cloned());
            if was_over && page["next"].is_null() {
                return seen;
            }
        }
    };
    let ((), seen) = tokio::join!(trade, follow);

    assert!(seen.iter().map(|event| event["sequence"].as_u64().unwrap()).eq(1..=301));
    assert_eq!(column(&seen, "id").into_iter().collect::<HashSet<_>>().len(), 301);
    assert_eq!(seen, fleet[0].feed("s").await, "an event never changes");
    fleet.close("s").await;
}

#[tokio::test]
async fn each_event_carries_its_subject_as_it_was_then() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(2)).await;
    let created = stored(|| api.purchase("s", "ann", "key", cart(&[("item", 1)]))).await;
    let post = async |action: &str, body: Value| {
        api.admin_post(&format!("/sales/s/orders/{}/{action}", created.id())).json(body).await.expect(200).body
    };
    let extended = post("extend", json!({"expires_at": in_seconds(86_400)})).await;
    let paid = post("payments", merged(notice("1"), json!({"address": {"zip": "0150"}}))).await["order"].clone();
    post("payments", notice("2")).await;
    let refunded = post("refund", json!({"restock": false})).await;

    let feed = api.feed("s").await;

    let orders = ["order.created", "order.extended", "order.paid", "payment.refund_due", "order.refunded"];
    assert_eq!(column(&feed, "type"), [&["sale.updated"][..], &orders, &["stock.adjusted"]].concat());
    let created = merged(created.body.clone(), json!({"payments": null}));
    assert_eq!([1, 2, 3, 5].map(|index| &feed[index]["data"]), [&created, &extended, &paid, &refunded]);
    assert_eq!(feed[0]["data"]["items"][0]["stock"], 2);
    assert_eq!((&feed[4]["data"]["reference"], &feed[4]["data"]["reason"]), (&json!("2"), &json!("already_paid")));
    assert_eq!((&feed[6]["data"]["delta"], &feed[6]["data"]["total"]), (&json!(-1), &json!(1)));
    assert!(feed.iter().all(|event| event["sale"] == "s"));
    assert!(feed.iter().map(|event| instant(&event["timestamp"])).is_sorted());
    fleet.close("s").await;
}

#[tokio::test]
async fn erasure_removes_one_buyers_personal_data_from_every_sale_and_both_stores() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    let buy = async |sale: &str, buyer: &str, mark: &str| {
        let token =
            token_with(json!({"sub": buyer, "name": format!("{mark} name"), "email": format!("{mark}@x.test")}));
        let body = merged(cart(&[("item", 1)]), json!({"address": {"street": mark}, "metadata": {"note": mark}}));
        let order = stored(|| api.purchase(sale, buyer, "key", body.clone()).bearer(&token)).await;
        let notice = merged(notice(buyer), json!({"address": {"paid from": mark}}));
        api.admin_post(&format!("/sales/{sale}/orders/{}/payments", order.id())).json(notice).await.expect(200);
    };
    for id in ["s", "t"] {
        fleet.open_sale(id, sale(5)).await;
        buy(id, "auth0|a/b", "forget-me").await;
        buy(id, "bob", "keep-me").await;
    }

    for _ in 0..2 {
        assert!(api.admin_delete("/buyers/auth0%7Ca%2Fb/personal-data").await.status < 300);
    }

    for id in ["s", "t"] {
        for list in ["orders", "events"] {
            let text = api.admin_get(&format!("/sales/{id}/{list}")).await.expect(200).text;
            assert!(!text.contains("forget-me") && text.contains("keep-me") && text.contains("auth0|a/b"), "{text}");
        }
        let replay = api.buy(id, "auth0|a/b").await.expect(200);
        assert!(replay["status"] == "paid" && !replay.text.contains("forget-me"), "{}", replay.text);
    }
    let mut rows = String::new();
    for table in fleet.stores.sql("SHOW TABLES").await {
        rows += &json!(fleet.stores.sql(&format!("SELECT * FROM {}", table[0].as_str().unwrap())).await).to_string();
    }
    assert!(!rows.contains("forget-me") && rows.contains("keep-me"));
    eventually("the queues, which alone hold such data in Redis, to be empty", async || {
        let mut entries = 0;
        for key in fleet.stores.keys().await {
            if fleet.stores.redis(&["TYPE", &key]).await == "stream" {
                entries += fleet.stores.redis(&["XLEN", &key]).await.as_u64().unwrap();
            }
        }
        entries == 0
    })
    .await;
    fleet.close("s").await;
}

#[tokio::test]
async fn erasure_does_not_claim_success_while_an_order_with_the_data_is_queued() {
    let mut fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;
    let api = fleet.without_keeper().await;
    let body = merged(cart(&[("item", 1)]), json!({"address": {"street": "forget-me"}}));
    let order = api.purchase("s", "ann", "key", body).await.expect(202).id();
    let erase = || api.admin_delete("/buyers/ann/personal-data");

    erase().await.refused(503, "unavailable");

    fleet.add(|s| s).await;
    answered(erase).await.expect(204);
    assert_eq!(api.record("s", &order).await["address"], Value::Null);
    fleet.close("s").await;
}
