//! Sales whose small batches share a transaction: each keeps its own outcome, and none holds up another.

use futures_util::future::join_all;
use mysql_async::prelude::Queryable;

use crate::support::*;

const SALES: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

async fn selling(body: Value) -> Fleet {
    let fleet = Fleet::with(1, |settings| rarely_reconciling(settings).set("limits.per_buyer_rps", 0)).await;
    for id in SALES {
        fleet.open_sale(id, body.clone()).await;
    }
    fleet
}

/// With one order in each sale at a time, a transaction of several orders has several sales.
async fn orders_that_shared(fleet: &Fleet) -> f64 {
    let orders = fleet[0].metric("doorbuster_write_batch_size_sum").await;
    orders - fleet[0].metric("doorbuster_write_batch_size_count").await
}

#[tokio::test]
async fn each_sale_in_a_shared_transaction_is_judged_by_its_own_stock_and_buyers() {
    let fleet = selling(merged(sale(PLENTY), json!({"limit_per_buyer": 2}))).await;
    let (node, stores) = (&fleet[0], &fleet.stores);
    // The order makes sure that the keeper has made its first comparison, which would mend the count.
    node.won("b", "first").await;
    node.restock("b", "item", 1 - PLENTY as i64).await.expect(200);
    stores.redis(&["HINCRBY", &stores.key("b", "item:item"), "total", "1000000"]).await;
    eventually("b to seem in stock", async || node.buy("b", "scout").await.code() == "order_failed").await;

    let mut buyers = 0;
    eventually("sales to share transactions", async || {
        buyers += 1;
        let buyer = format!("buyer-{buyers}");
        for key in ["first", "second", "third"] {
            // Only MySQL knows what the buyer has had of "c".
            stores.redis(&["HDEL", &stores.key("c", "buyers"), &buyer]).await;
            let buy = |id| node.purchase(id, &buyer, key, cart(&[("item", 1)])).into_future();
            for (id, reply) in SALES.into_iter().zip(join_all(SALES.map(buy)).await) {
                match (id, key) {
                    ("b", _) | ("c", "third") => reply.refused(409, "order_failed"),
                    (_, "third") => reply.refused(409, "limit_reached"),
                    _ => reply.expect(201),
                };
            }
        }
        buyers >= 10 && orders_that_shared(&fleet).await >= 20.0
    })
    .await;

    for id in SALES.into_iter().filter(|id| *id != "b") {
        assert_eq!(node.events_of_type(id, "order.created").await, 2 * buyers);
        fleet.audited(id).await;
    }
    assert_eq!(stores.count("SELECT COUNT(*) FROM orders WHERE sale_id = 'b' AND status <> 'failed'").await, 1);
}

#[tokio::test]
async fn a_sale_whose_row_or_item_is_locked_waits_alone() {
    let fleet = selling(sale(3)).await;
    let mut holder = fleet.stores.connection().await;
    let locks = "BEGIN; SELECT 1 FROM sale_states WHERE sale_id = 'a' FOR UPDATE; \
                 SELECT 1 FROM sale_items WHERE sale_id = 'b' AND item_id = 'item' FOR UPDATE";
    holder.query_drop(locks).await.unwrap();
    for id in ["a", "b"] {
        fleet[0].buy(id, "ann").respond_async().await.expect(202);
    }
    eventually("both to wait at once", async || fleet.stores.lock_waits().await == 2).await;

    fleet[0].buy("c", "ann").await.expect(201);
    assert_eq!(fleet.stores.count("SELECT COUNT(*) FROM orders").await, 1);

    holder.query_drop("COMMIT").await.unwrap();
    for id in ["a", "b"] {
        fleet[0].buy_patiently(id, "ann").await.expect(200);
        fleet.close(id).await;
    }
}

#[tokio::test]
async fn a_sale_that_mysql_will_not_store_stops_no_other() {
    let fleet = selling(sale(20)).await;
    fleet.stores.sql("ALTER TABLE orders ADD CONSTRAINT not_a CHECK (sale_id <> 'a')").await;

    for buyer in (0..10).map(|n| format!("buyer-{n}")) {
        let (refused, others) = tokio::join!(
            fleet[0].buy("a", &buyer).respond_async().into_future(),
            join_all(SALES[1..].iter().map(|id| fleet[0].buy(id, &buyer).into_future()))
        );
        refused.expect(202);
        assert!(others.iter().all(|reply| reply.status == 201), "{others:?}");
    }

    fleet.stores.sql("ALTER TABLE orders DROP CONSTRAINT not_a").await;
    for id in SALES {
        fleet.close(id).await;
    }
}
