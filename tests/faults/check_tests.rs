//! The checker's control: a small sound history passes, and each way of spoiling it is found.

use serde_json::{Value, json};

use crate::check::check;
use crate::history::*;

fn purchase(buyer: &str, key: &str) -> Purchase {
    Purchase { buyer: buyer.into(), key: key.into(), cart: [("item".into(), 1)].into() }
}

fn exchange(at: Ms, ask: Ask, status: u16, body: Value) -> Exchange {
    Exchange { ask, replica: 0, sent: at, ended: at + 1, status: Some(status), body }
}

fn bought(at: Ms, buyer: &str, key: &str, id: &str) -> Exchange {
    exchange(at, Ask::Buy(purchase(buyer, key)), 201, json!({"id": id, "status": "unpaid"}))
}

fn refused(at: Ms, buyer: &str, key: &str) -> Exchange {
    exchange(at, Ask::Buy(purchase(buyer, key)), 409, json!({"code": "sold_out"}))
}

fn row(buyer: &str, key: &str, status: &str) -> OrderRow {
    OrderRow { purchase: purchase(buyer, key), status: status.into(), expires_at: 5000 }
}

/// Two units: `a` has paid for one, and `b` let the other expire.
fn sound() -> History {
    let pay = Ask::Pay { order: "1".into(), reference: "r".into(), amount: PRICE, currency: CURRENCY };
    let receipt = json!({"outcome": "applied", "order": {"id": "1", "status": "paid"}});
    History {
        opening_stock: [("item".into(), 2)].into(),
        limit_per_buyer: 1,
        exchanges: vec![bought(10, "a", "k", "1"), bought(20, "b", "k", "2"), exchange(30, pay, 200, receipt)],
        snapshots: vec![Snapshot {
            begun: 9000,
            ended: 9001,
            items: [("item".into(), ItemRow { total: 2, ordered: 1, paid: 1 })].into(),
            orders: [("1".into(), row("a", "k", "paid")), ("2".into(), row("b", "k", "expired"))].into(),
            payments: [(
                "r".into(),
                PaymentRow { order: "1".into(), outcome: "applied".into(), amount: PRICE, currency: CURRENCY.into() },
            )]
            .into(),
        }],
        ..History::default()
    }
}

fn findings(spoil: impl FnOnce(&mut History, &mut Snapshot)) -> Vec<String> {
    let mut history = sound();
    let mut last = history.snapshots.remove(0);
    spoil(&mut history, &mut last);
    history.snapshots.push(last);
    check(&history)
}

#[track_caller]
fn finds(finding: &str, spoil: impl FnOnce(&mut History, &mut Snapshot)) {
    let found = findings(spoil);
    assert!(found.iter().any(|found| found.starts_with(finding)), "{found:?}");
}

#[test]
fn a_sound_history_passes_with_the_refusals_that_the_limits_allow() {
    let found = findings(|history, _| {
        history.exchanges.extend([refused(500, "a", "k"), refused(3000, "a", "k")]);
        history.rewound = Some((2000, 4000));
    });
    assert_eq!(found, [""; 0]);
}

#[test]
fn an_oversell_is_found_even_if_it_has_expired_by_the_next_snapshot() {
    finds("P1: buyers were told that they hold 3", |history, last| {
        history.exchanges.push(bought(40, "c", "k", "3"));
        last.orders.insert("3".into(), row("c", "k", "expired"));
    });
    finds("P1: a holds", |_, last| drop(last.orders.insert("3".into(), row("a", "other", "unpaid"))));
    finds("P1: rows hold 1 of the 0", |_, last| last.items.get_mut("item").unwrap().total = 0);
    finds("P1: item has a total of 3", |_, last| last.items.get_mut("item").unwrap().total = 3);
}

#[test]
fn a_lost_unit_is_found() {
    finds("P2: item has ItemRow", |_, last| last.items.get_mut("item").unwrap().ordered = 2);
    let restock = Ask::Adjust { key: "k".into(), item: "item".into(), delta: 1 };
    finds("P2: item has a total of 2", |history, _| history.exchanges.push(exchange(40, restock, 201, json!({}))));
}

#[test]
fn a_lost_order_is_found() {
    finds("P3: order 2 was shown as unpaid", |_, last| drop(last.orders.remove("2")));
    finds("P3: order 2 is cancelled", |_, last| drop(last.orders.insert("2".into(), row("b", "k", "cancelled"))));
    let read = Ask::Read { buyer: "a".into(), order: "1".into() };
    let denied = exchange(40, read, 404, json!({"code": "order_not_found"}));
    finds("P3: a confirmed order was not found", |history, _| history.exchanges.push(denied));
}

#[test]
fn a_second_order_or_a_refusal_under_a_key_is_found() {
    finds("P4: the key k of a has two", |_, last| drop(last.orders.insert("3".into(), row("a", "k", "expired"))));
    finds("P4: a retry of order 1", |history, _| history.exchanges.push(refused(3000, "a", "k")));
    finds("P4: the key k of a got 201 twice", |history, _| history.exchanges.push(bought(40, "a", "k", "1")));
}

#[test]
fn insufficient_payment_is_found() {
    finds("P5: an insufficient payment", |_, last| last.payments.get_mut("r").unwrap().amount -= 1);
    finds("P5: an insufficient payment", |_, last| last.payments.get_mut("r").unwrap().currency = "USD".into());
}

#[test]
fn applied_after_refund_is_found() {
    finds("P5: payment r for 1", |history, _| history.exchanges[2].body["order"]["status"] = "refunded".into());
}

#[test]
fn a_lost_payment_is_found() {
    finds("P5: payment r for 1", |_, last| last.payments.clear());
    finds("P5: order 1 is expired", |_, last| drop(last.orders.insert("1".into(), row("a", "k", "expired"))));
}
