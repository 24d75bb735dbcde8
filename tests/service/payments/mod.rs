//! Payment notices, cancellations and refunds: each can be repeated, and no payment is lost.

mod validation;

use futures_util::{StreamExt, future::join_all, stream};

use crate::support::*;

#[track_caller]
fn owed(reply: Reply, reason: &str) {
    assert_eq!((&reply["outcome"], &reply["reason"]), (&json!("refund_due"), &json!(reason)), "{}", reply.text);
}

async fn refunds_due(api: &Api) -> Vec<Value> {
    api.listed("/sales/s/payments", "outcome=refund_due").await
}

#[tokio::test]
async fn a_notice_is_kept_as_given_and_may_bring_the_address() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(1)).await;
    let order = api.won("s", "ann").await;
    let pay = |body| api.admin_post(&format!("/sales/s/orders/{order}/payments")).json(body);

    owed(pay(merged(notice("short"), json!({"subtotal": 999}))).await, "wrong_amount");
    assert_eq!(api.record("s", &order).await["status"], "unpaid");
    let with_shipping =
        json!({"reference": "p", "amount": 1495, "currency": "eur", "subtotal": 1000, "address": {"zip": "0150"}});
    let receipt = pay(with_shipping).await.expect(200);

    assert_eq!((&receipt["outcome"], &receipt["reason"]), (&json!("applied"), &Value::Null));
    assert_eq!((&receipt["order"]["status"], &receipt["order"]["amount"]), (&json!("paid"), &json!(1000)));
    let record = api.record("s", &order).await;
    assert_eq!(record["address"], json!({"zip": "0150"}));
    let payment = record["payments"].as_array().unwrap().iter().find(|payment| payment["reference"] == "p").unwrap();
    assert_eq!((&payment["amount"], &payment["currency"]), (&json!(1495), &json!("eur")));
    api.awaits_availability("s", "sold_out").await;
    assert_eq!(api.buy("s", "bob").await["may_return"], false);
    fleet.close("s").await;
}

#[tokio::test]
async fn a_notice_with_an_empty_address_leaves_the_orders_own() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(1)).await;
    let body = merged(cart(&[("item", 1)]), json!({"address": {"zip": "0150"}}));
    let order = fleet[0].purchase("s", "ann", "key", body).await.expect(201).id();
    let notice = json!({"reference": "p", "amount": 1000, "currency": "EUR", "address": {}});
    let receipt = fleet[0].pay("s", &order, "p").json(notice).await.expect(200);
    assert_eq!((&receipt["outcome"], &receipt["order"]["address"]), (&json!("applied"), &json!({"zip": "0150"})));
    fleet.close("s").await;
}

#[tokio::test]
async fn one_notice_sent_twenty_times_pays_once_and_a_second_payment_is_owed() {
    let fleet = Fleet::start(2).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(3)).await;
    let (order, other) = (api.won("s", "ann").await, api.won("s", "bob").await);

    let replies = join_all((0..20).map(async |n| fleet[n % 2].pay("s", &order, "first").await)).await;

    assert!(replies.iter().all(|reply| reply["outcome"] == "applied"));
    assert_eq!(api.events_of_type("s", "order.paid").await, 1);
    api.pay("s", &other, "first").await.refused(422, "reference_reused");
    for _ in 0..2 {
        owed(api.pay("s", &order, "second/2").await, "already_paid");
    }
    assert_eq!(api.events_of_type("s", "payment.refund_due").await, 1);
    assert_eq!(column(&refunds_due(api).await, "reference"), ["second/2"]);
    api.awaits_stock("s", [3, 1, 1, 1]).await;

    for _ in 0..2 {
        assert_eq!(api.admin_post("/sales/s/payments/second%2F2/refunded").await.expect(200)["outcome"], "refunded");
    }
    assert!(refunds_due(api).await.is_empty());
    assert_eq!(api.pay("s", &order, "second/2").await["outcome"], "refunded");
    api.admin_post("/sales/s/payments/first/refunded").await.refused(409, "wrong_status");
    api.admin_post("/sales/s/payments/FIRST/refunded").await.refused(404, "payment_not_found");
    fleet.close("s").await;
}

#[tokio::test]
async fn a_late_payment_whose_unit_is_gone_is_owed_and_the_new_buyer_keeps_the_unit() {
    let fleet = Fleet::start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", sale(1)).await;
    let first = a.won("s", "ann").await;
    fleet.expire("s", &first).await;
    let second = b.wins_soon("s", "bob", "key").await;

    owed(a.pay("s", &first, "late").await, "late");

    assert_eq!(column(&refunds_due(b).await, "order"), [&first]);
    assert_eq!(a.record("s", &first).await["status"], "expired");
    assert_eq!(a.record("s", &second).await["status"], "unpaid");
    a.cancel("s", "bob", &second).await.expect(200);
    owed(a.pay("s", &first, "late").await, "late");
    fleet.close("s").await;
}

#[tokio::test]
async fn a_late_payment_takes_its_unit_and_its_allowance_again_if_it_can() {
    let fleet = Fleet::start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", sale(3)).await;
    let (expired, cancelled) = (a.won("s", "ann").await, a.won("s", "bob").await);
    fleet.expire("s", &expired).await;
    a.cancel("s", "bob", &cancelled).await.expect(200);
    b.wins_soon("s", "bob", "again").await;

    assert_eq!(b.pay("s", &expired, "ann").await["outcome"], "applied");
    owed(b.pay("s", &cancelled, "bob").await, "late");

    a.awaits_stock("s", [3, 1, 1, 1]).await;
    a.purchase("s", "ann", "again", cart(&[("item", 1)])).await.refused(409, "limit_reached");
    let record = a.record("s", &expired).await;
    assert_eq!(column(record["history"].as_array().unwrap(), "type"), ["order.created", "order.expired", "order.paid"]);
    fleet.close("s").await;
}

#[tokio::test]
async fn payments_that_race_their_deadlines_and_new_buyers_get_a_unit_or_are_owed() {
    let fleet = Fleet::start(2).await;
    fleet.open_sale("s", sale(500)).await;
    let orders = stream::iter(0..500).map(async |n| fleet[n % 2].won("s", &format!("buyer-{n}")).await);
    let orders: Vec<_> = orders.buffered(64).collect().await;
    let deadline = instant(&json!(in_seconds(1)));
    fleet.stores.sql(&format!("UPDATE orders SET expires_at_ms = {}", deadline.ms())).await;

    let payments = join_all(orders.iter().enumerate().map(async |(n, order)| {
        sleep_until(deadline - Duration::from_millis(50) + Duration::from_micros(200 * n as u64)).await;
        answered(|| fleet[n % 2].pay("s", order, order)).await.expect(200)
    }));
    let rivals = async {
        sleep_until(deadline).await;
        fleet.crowd("s", 500..1000).await
    };
    let (receipts, _) = tokio::join!(payments, rivals);

    let paid = fleet[0].listed("/sales/s/orders", "status=paid&limit=1000").await;
    let due = refunds_due(&fleet[0]).await;
    let (paid, due) = (column(&paid, "id"), column(&due, "order"));
    for (order, receipt) in orders.iter().zip(&receipts) {
        let applied = receipt["outcome"] == "applied";
        assert_eq!((paid.contains(&order.as_str()), due.contains(&order.as_str())), (applied, !applied));
    }
    assert_eq!(fleet[0].stock("s").await["paid"], paid.len());
    fleet.close("s").await;
}

#[tokio::test]
async fn only_an_unpaid_order_can_be_cancelled_and_its_unit_and_allowance_return() {
    let fleet = Fleet::start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", sale(1)).await;
    let first = a.won("s", "ann").await;

    assert_eq!(a.cancel("s", "ann", &first).await.expect(200)["status"], "cancelled");
    assert_eq!(b.admin_post(&format!("/sales/s/orders/{first}/cancel")).await.expect(200)["status"], "cancelled");

    assert_eq!(b.buy("s", "ann").await.expect(200)["status"], "cancelled", "the key still means the first order");
    let second = b.wins_soon("s", "ann", "again").await;
    a.pay("s", &second, "p").await.expect(200);
    a.cancel("s", "ann", &second).await.refused(409, "wrong_status");
    a.admin_post(&format!("/sales/s/orders/{second}/cancel")).await.refused(409, "wrong_status");
    assert_eq!(a.events_of_type("s", "order.cancelled").await, 1);
    assert_eq!(a.get("/v1/sales/s/orders").buyer("ann").await["data"].as_array().unwrap().len(), 2);
    fleet.close("s").await;
}

#[tokio::test]
async fn a_refund_restocks_or_writes_the_units_off_once() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(2)).await;
    let (returned, broken) = (api.won("s", "ann").await, api.won("s", "bob").await);
    let refund = |order: &str, restock: bool| {
        api.admin_post(&format!("/sales/s/orders/{order}/refund")).json(json!({"restock": restock}))
    };
    refund(&returned, true).await.refused(409, "wrong_status");
    api.pay("s", &returned, "1").await.expect(200);
    api.pay("s", &broken, "2").await.expect(200);

    for restock in [false, false, true] {
        assert_eq!(refund(&broken, restock).await.expect(200)["status"], "refunded");
        api.awaits_stock("s", [1, 0, 0, 1]).await;
    }
    for restock in [true, true, false] {
        assert_eq!(refund(&returned, restock).await.expect(200)["status"], "refunded");
        api.awaits_stock("s", [1, 1, 0, 0]).await;
    }

    owed(api.pay("s", &returned, "3").await, "already_paid");
    assert_eq!(api.events_of_type("s", "order.refunded").await, 2);
    assert_eq!(api.events_of_type("s", "stock.adjusted").await, 1);
    api.wins_soon("s", "bob", "again").await;
    fleet.close("s").await;
}
