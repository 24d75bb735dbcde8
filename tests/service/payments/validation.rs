//! Which payment notifications pay an order, and what the shop and the buyer can read about each.

use futures_util::future::join_all;

use crate::support::*;

/// One replica, the sale `s` with two units, and an unpaid order of the buyer `ann` for 1000 EUR.
async fn start_with_order() -> (Fleet, String) {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(2)).await;
    let order = fleet[0].won("s", "ann").await;
    (fleet, order)
}

fn send_payment(api: &Api, order: &str, reference: &str, overrides: Value) -> Call {
    api.pay("s", order, reference).json(merged(notice(reference), overrides))
}

fn cancel_order(api: &Api, order: &str) -> Call {
    api.admin_post(&format!("/sales/s/orders/{order}/cancel"))
}

async fn refund_order(api: &Api, order: &str) {
    api.admin_post(&format!("/sales/s/orders/{order}/refund")).json(json!({"restock": true})).await.expect(200);
}

#[track_caller]
fn assert_receipt(reply: Reply, outcome: &str, reason: Option<&str>, order_status: &str) {
    let reply = reply.expect(200);
    let actual = json!([reply["outcome"], reply["reason"], reply["order"]["status"]]);
    assert_eq!(actual, json!([outcome, reason, order_status]));
}

#[tokio::test]
async fn mismatched_payment_leaves_order_payable() {
    let (fleet, order) = start_with_order().await;
    let cases = [
        (json!({"currency": "IDR"}), "wrong_currency"),
        (json!({"currency": "usd", "amount": 1}), "wrong_currency"),
        (json!({"amount": 999}), "wrong_amount"),
        (json!({"amount": 1, "subtotal": 1000}), "wrong_amount"),
        (json!({"amount": 800, "discount": 199}), "wrong_amount"),
        (json!({"amount": 2000, "subtotal": 1001}), "wrong_amount"),
    ];
    for (index, (overrides, reason)) in cases.into_iter().enumerate() {
        // The second request returns the stored row.
        for _ in 0..2 {
            let reply = send_payment(&fleet[0], &order, &index.to_string(), overrides.clone()).await;
            assert_receipt(reply, "refund_due", Some(reason), "unpaid");
        }
    }
    assert_receipt(fleet[0].pay("s", &order, "correct").await, "applied", None, "paid");
    fleet.close("s").await;
}

#[tokio::test]
async fn sufficient_payment_is_applied() {
    let maximum = doorbuster::model::MAX_AMOUNT;
    let cases = [
        json!({"currency": "eUr"}),
        json!({"amount": 1001}),
        json!({"amount": 800, "discount": 200, "subtotal": 1000}),
        json!({"amount": 0, "discount": 1000}),
        json!({"amount": maximum, "discount": maximum}),
    ];
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;
    for (index, overrides) in cases.into_iter().enumerate() {
        let order = fleet[0].won("s", &format!("buyer-{index}")).await;
        assert_receipt(send_payment(&fleet[0], &order, &order, overrides.clone()).await, "applied", None, "paid");
        assert_eq!(fleet[0].record("s", &order).await["payments"][0]["discount"], overrides["discount"]);
    }
    fleet.close("s").await;
}

#[tokio::test]
async fn invalid_discount_is_rejected() {
    let (fleet, order) = start_with_order().await;
    for discount in [json!(u64::MAX), json!(doorbuster::model::MAX_AMOUNT + 1), json!(-1), json!(0.5)] {
        let reply = send_payment(&fleet[0], &order, "p", json!({"discount": discount})).await;
        assert!(reply.refused(400, "invalid_request").text.contains("discount"));
    }
    assert_eq!(fleet[0].record("s", &order).await["payments"], json!([]));
}

#[tokio::test]
async fn repeated_reference_ignores_new_amount() {
    let (fleet, order) = start_with_order().await;
    let api = &fleet[0];
    send_payment(api, &order, "1", json!({"amount": 1})).await.expect(200);
    assert_receipt(api.pay("s", &order, "1").await, "refund_due", Some("wrong_amount"), "unpaid");
    api.pay("s", &order, "2").await.expect(200);
    assert_receipt(send_payment(api, &order, "2", json!({"amount": 2})).await, "applied", None, "paid");
    let payments = api.listed("/sales/s/payments", "").await;
    assert_eq!(payments.iter().map(|payment| &payment["amount"]).collect::<Vec<_>>(), [1, 1000]);
}

#[tokio::test]
async fn payment_of_refunded_order_is_refunded() {
    let (fleet, order) = start_with_order().await;
    let api = &fleet[0];
    api.pay("s", &order, "p").await.expect(200);
    refund_order(api, &order).await;

    // Version 0.1.0 stored the same row, so this also covers the refunds that it recorded.
    assert_eq!(fleet.stores.count("SELECT COUNT(*) FROM payments WHERE outcome = 'applied'").await, 1);
    assert_receipt(api.pay("s", &order, "p").await, "refunded", None, "refunded");
    assert_eq!(api.record("s", &order).await["payments"][0]["outcome"], "refunded");
    assert_eq!(api.order("s", "ann", &order).await["payments"][0]["outcome"], "refunded");
    assert!(api.audit("s").await.text.contains("1 of them since refunded"));
    fleet.close("s").await;
}

#[tokio::test]
async fn payment_list_filters_by_current_outcome() {
    let (fleet, refunded_order) = start_with_order().await;
    let api = &fleet[0];
    let paid_order = api.won("s", "bob").await;
    for (order, references) in [(&refunded_order, ["b", "a", "d"]), (&paid_order, ["e", "c", "f"])] {
        for reference in references {
            api.pay("s", order, reference).await.expect(200);
        }
    }
    refund_order(api, &refunded_order).await;
    for reference in ["a", "c"] {
        api.admin_post(&format!("/sales/s/payments/{reference}/refunded")).await.expect(200);
    }

    for (outcome, expected) in [("refunded", &["a", "b", "c"][..]), ("applied", &["e"]), ("refund_due", &["d", "f"])] {
        let payments = api.listed("/sales/s/payments", &format!("outcome={outcome}&limit=1")).await;
        assert_eq!(column(&payments, "reference"), expected);
        assert_eq!(column(&payments, "outcome"), vec![outcome; expected.len()]);
    }
    let expected = ["refunded", "refunded", "refunded", "refund_due", "applied", "refund_due"];
    assert_eq!(column(&api.listed("/sales/s/payments", "").await, "outcome"), expected);
}

#[tokio::test]
async fn reused_reference_is_rejected() {
    let (fleet, first_order) = start_with_order().await;
    let api = &fleet[0];
    let second_order = api.won("s", "bob").await;
    for reference in ["applied", "refund-due"] {
        api.pay("s", &first_order, reference).await.expect(200);
        let reply = api.pay("s", &second_order, reference).await.refused(422, "reference_reused");
        assert!(reply.text.contains(&first_order), "{}", reply.text);
    }
    let record = api.record("s", &second_order).await;
    assert_eq!((&record["status"], &record["payments"]), (&json!("unpaid"), &json!([])));
    fleet.close("s").await;
}

/// The size of the concurrent tests: large enough that their requests share transactions.
const ORDER_COUNT: usize = 60;

async fn start_with_many_orders() -> (Fleet, Vec<String>) {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(ORDER_COUNT as u64)).await;
    let orders = join_all((0..ORDER_COUNT).map(async |index| fleet[0].won("s", &format!("buyer-{index}")).await)).await;
    (fleet, orders)
}

async fn assert_commands_were_batched(api: &Api) {
    let batch_count = api.metric("doorbuster_command_batch_size_count").await;
    assert!(batch_count < api.metric("doorbuster_command_batch_size_sum").await);
}

#[tokio::test]
async fn reference_reused_within_batch_pays_one_order() {
    let (fleet, orders) = start_with_many_orders().await;
    let api = &fleet[0];
    let pay_pair = async |pair: &[String]| {
        let replies = join_all(pair.iter().map(|order| answered(move || api.pay("s", order, &pair[0])))).await;
        let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 422]);
    };
    join_all(orders.chunks(2).map(pay_pair)).await;
    assert_eq!(api.events_of_type("s", "order.paid").await, ORDER_COUNT / 2);
    assert_commands_were_batched(api).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn payment_races_final_cancellation() {
    let (fleet, orders) = start_with_many_orders().await;
    let api = &fleet[0];
    let run_race = async |order: &String| {
        let (cancellation, receipt) = tokio::join!(
            answered(|| cancel_order(api, order).json(json!({"final": true}))),
            answered(|| api.pay("s", order, order)),
        );
        if cancellation.status == 200 {
            assert_receipt(receipt, "refund_due", Some("late"), "cancelled");
        } else {
            cancellation.refused(409, "wrong_status");
            assert_receipt(receipt, "applied", None, "paid");
        }
    };
    join_all(orders.iter().map(run_race)).await;
    assert_commands_were_batched(api).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn payment_races_cancellation_of_blocked_buyer() {
    let (fleet, orders) = start_with_many_orders().await;
    let api = &fleet[0];
    fleet.stores.sql("INSERT INTO blocklist (kind, value, created_at_ms) SELECT 'buyers', buyer, 0 FROM orders").await;
    let run_race = async |order: &String| {
        let (cancellation, receipt) =
            tokio::join!(answered(|| cancel_order(api, order)), answered(|| api.pay("s", order, order)));
        let expected = if receipt.expect(200)["outcome"] == "applied" { 409 } else { 200 };
        cancellation.expect(expected);
    };
    join_all(orders.iter().map(run_race)).await;
    assert_commands_were_batched(api).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn late_payment_is_denied_while_buyer_is_blocked() {
    let (fleet, order) = start_with_order().await;
    let api = &fleet[0];
    cancel_order(api, &order).await.expect(200);
    // The revision is not incremented, so the replica's cached blocklist stays empty.
    fleet.stores.sql("INSERT INTO blocklist (kind, value, created_at_ms) VALUES ('buyers', 'ann', 0)").await;
    assert_receipt(api.pay("s", &order, "1").await, "refund_due", Some("late"), "cancelled");

    api.admin_delete("/blocklist/buyers/ann").await.expect(204);
    assert_receipt(api.pay("s", &order, "2").await, "applied", None, "paid");
    fleet.close("s").await;
}

#[tokio::test]
async fn blocked_buyer_can_pay_unpaid_order() {
    let (fleet, order) = start_with_order().await;
    fleet[0].admin_put("/blocklist/buyers/ann").await.expect(200);
    assert_receipt(fleet[0].pay("s", &order, "p").await, "applied", None, "paid");
}

#[tokio::test]
async fn final_cancellation_denies_late_payment() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(3)).await;
    let [unpaid, cancelled, expired] =
        [api.won("s", "ann").await, api.won("s", "bob").await, api.won("s", "cat").await];
    api.cancel("s", "bob", &cancelled).await.expect(200);
    fleet.expire("s", &expired).await;

    for (order, status) in [(&unpaid, "cancelled"), (&cancelled, "cancelled"), (&expired, "expired")] {
        // A later cancellation without `final` must not clear the flag.
        for is_final in [true, false] {
            assert_eq!(cancel_order(api, order).json(json!({"final": is_final})).await.expect(200)["status"], status);
        }
        assert_receipt(api.pay("s", order, order).await, "refund_due", Some("late"), status);
    }
    assert_eq!(api.events_of_type("s", "order.cancelled").await, 2);
    fleet.close("s").await;
}

#[tokio::test]
async fn other_cancellations_allow_late_payment() {
    let (fleet, order) = start_with_order().await;
    let api = &fleet[0];
    api.cancel("s", "ann", &order).json(json!({"final": true})).await.expect(200);
    for body in ["", "\n", "{}", r#"{"final": false}"#] {
        cancel_order(api, &order).body(body).await.expect(200);
    }
    assert_receipt(api.pay("s", &order, "p").await, "applied", None, "paid");
}

#[tokio::test]
async fn invalid_cancellation_is_rejected() {
    let (fleet, order) = start_with_order().await;
    for body in [json!({"final": "true"}), json!({"finally": true})] {
        assert!(
            cancel_order(&fleet[0], &order).json(body).await.refused(400, "invalid_request").text.contains("final")
        );
    }
    assert_eq!(fleet[0].record("s", &order).await["status"], "unpaid");
}

#[tokio::test]
async fn new_order_has_no_payments() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(2)).await;
    assert_eq!(stored(|| fleet[0].buy("s", "ann")).await["payments"], json!([]));
    assert_eq!(answered(|| fleet[0].buy("s", "bob").respond_async()).await.expect(202)["payments"], json!([]));
}

#[tokio::test]
async fn buyer_routes_include_payments() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", merged(sale(2), json!({"limit_per_buyer": 2}))).await;
    let order = api.won("s", "ann").await;
    api.wins_soon("s", "ann", "second-key").await;
    send_payment(api, &order, "1", json!({"amount": 5})).await.expect(200);
    send_payment(api, &order, "2", json!({"currency": "USD"})).await.expect(200);
    let expected = json!([
        {"amount": 5, "currency": "EUR", "outcome": "refund_due", "reason": "wrong_amount"},
        {"amount": 1000, "currency": "USD", "outcome": "refund_due", "reason": "wrong_currency"},
    ]);

    let page = api.get("/v1/sales/s/orders").buyer("ann").await.expect(200);
    let listed: Vec<_> = page["data"].as_array().unwrap().iter().map(|order| &order["payments"]).collect();
    assert_eq!(listed, [&expected, &json!([])]);
    for request in [api.order("s", "ann", &order), api.buy("s", "ann"), api.cancel("s", "ann", &order)] {
        assert_eq!(request.await.expect(200)["payments"], expected);
    }
}
