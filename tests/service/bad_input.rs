//! Bad input gets a problem document that names its field, and changes nothing.

use crate::support::*;

#[track_caller]
fn names(reply: &Reply, field: &str) {
    assert_eq!((reply.status, reply.code()), (400, "invalid_request"), "for {field}: {}", reply.text);
    assert_eq!(reply.header("content-type"), "application/problem+json");
    assert!(reply["detail"].as_str().unwrap().contains(field), "{} does not name {field}", reply["detail"]);
}

#[tokio::test]
async fn a_bad_purchase_names_its_field_and_takes_nothing() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    let items = json!([item("item", 5), merged(item("dear", 5), json!({"price": (1u64 << 53) - 1}))]);
    fleet.open_sale("s", merged(sale(0), json!({"limit_per_buyer": 5, "items": items}))).await;
    let of = |quantity: Value| json!({"items": [{"item": "item", "quantity": quantity}]});
    let with = |fields: Value| merged(cart(&[("item", 1)]), fields);
    let deep = (0..40).fold(json!(1), |inner, _| json!({"a": inner}));

    for (body, field) in [
        (of(json!(-1)), "items[0].quantity"),
        (of(json!(0)), "items[0].quantity"),
        (of(json!(1.5)), "items[0].quantity"),
        (of(json!((1u64 << 53) + 1)), "items[0].quantity"),
        (of(json!("1")), "items[0].quantity"),
        (json!({"items": [{"item": "item", "quantity": u32::MAX}, {"item": "item"}]}), "items"),
        (cart(&[("dear", 2)]), "price times quantity"),
        (json!({"items": [{"item": "item", "qty": 2}]}), "qty"),
        (json!({"items": [{"item": "no spaces"}]}), "items[0].item"),
        (json!({"items": []}), "items"),
        (json!({}), "items"),
        (json!("text"), "body"),
        (with(json!({"address": "1 High Street"})), "address"),
        (with(json!({"metadata": deep})), "metadata"),
        (with(json!({"metadata": {"a": {"$serde_json::private::RawValue": "[[1]]"}}})), "metadata"),
        (with(json!({"adress": {}})), "adress"),
    ] {
        names(&api.purchase("s", "ann", "key", body).await, field);
    }
    names(&api.purchase("s", "ann", &"k".repeat(256), cart(&[("item", 1)])).await, "Idempotency-Key");
    let unfinished = api.post("/v1/sales/s/orders").buyer("ann").key("key").body("{\"items\":");
    names(&unfinished.await, "JSON");

    api.awaits_stock("s", [5, 5, 0, 0]).await;
    assert_eq!(fleet.stores.count("SELECT COUNT(*) FROM orders").await, 0);
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_bad_sale_names_its_field_and_leaves_the_old_one() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(5)).await;
    let before = api.admin_get("/sales/s").await.body;
    let one_item = |fields: Value| json!({"items": [merged(item("item", 5), fields)]});

    for (fields, field) in [
        (json!({"starts_at": "2027-03-01T10:00:00"}), "starts_at"),
        (json!({"ends_at": "1999-01-01T00:00:00Z"}), "ends_at"),
        (json!({"name": " "}), "name"),
        (json!({"currency": "euro"}), "currency"),
        (json!({"limit_per_buyer": 0}), "limit_per_buyer"),
        (json!({"payment_window_s": -5}), "payment_window_s"),
        (json!({"access": "vip"}), "access"),
        (json!({"limit": 2}), "limit"),
        (json!({"login_url": "javascript:alert(1)"}), "login_url"),
        (json!({"items": []}), "items"),
        (json!({"items": [item("item", 5), item("item", 5)]}), "items[1].id"),
        (one_item(json!({"price": 12.9})), "items[0].price"),
        (one_item(json!({"stock": -1})), "items[0].stock"),
        (one_item(json!({"stock": u64::MAX})), "items[0].stock"),
        (one_item(json!({"id": "a/b"})), "items[0].id"),
    ] {
        names(&api.admin_put("/sales/s").json(merged(sale(5), fields)).await, field);
    }
    names(&api.admin_put("/sales/no%20spaces").json(sale(5)).await, "sale");

    assert_eq!(api.admin_get("/sales/s").await.body, before);
    fleet.close("s").await;
}

#[tokio::test]
async fn bad_commands_and_queries_name_their_field_and_record_nothing() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(5)).await;
    let order = format!("orders/{}", api.won("s", "ann").await);
    let before = api.feed("s").await;
    let paying = |fields: Value| merged(notice("p"), fields);

    for (path, body, field) in [
        (format!("{order}/payments"), json!({"amount": 1000, "currency": "EUR"}), "reference"),
        (format!("{order}/payments"), paying(json!({"reference": ""})), "reference"),
        (format!("{order}/payments"), paying(json!({"amount": 10.5})), "amount"),
        (format!("{order}/payments"), paying(json!({"amount": u64::MAX})), "amount"),
        (format!("{order}/payments"), paying(json!({"subtotal": -1})), "subtotal"),
        (format!("{order}/payments"), paying(json!({"currency": "€"})), "currency"),
        (format!("{order}/extend"), json!({"expires_at": "tomorrow"}), "expires_at"),
        (format!("{order}/refund"), json!({}), "restock"),
        ("extend".into(), json!({}), "expires_at"),
        ("items/item/adjustments".into(), json!({"delta": 0}), "delta"),
        ("items/item/adjustments".into(), json!({"delta": i64::MIN}), "delta"),
    ] {
        names(&api.admin_post(&format!("/sales/s/{path}")).key("k").json(body).await, field);
    }
    for (query, field) in [
        ("orders?status=lost", "status"),
        ("orders?limit=0", "limit"),
        ("orders?limit=many", "limit"),
        ("orders?after=x", "after"),
        ("events?after=-1", "after"),
        ("payments?outcome=fine", "outcome"),
        ("orders?stauts=paid", "stauts"),
        ("orders.csv?state=paid", "state"),
        ("payments?status=refund_due", "status"),
        ("events?since=5", "since"),
    ] {
        names(&api.admin_get(&format!("/sales/s/{query}")).await, field);
    }
    let unkeyed = api.admin_post("/sales/s/items/item/adjustments").json(json!({"delta": 1}));
    unkeyed.await.refused(400, "idempotency_key_required");
    api.admin_get("/sales/s/orders/not-an-id").await.refused(404, "order_not_found");
    for path in ["", "/stock", "/orders", "/events", "/payments", "/audit"] {
        api.admin_get(&format!("/sales/none{path}")).await.refused(404, "sale_not_found");
    }
    api.get("/v1/nothing").await.refused(404, "not_found");
    api.admin_delete("/sales/s/stock").await.refused(405, "method_not_allowed");
    api.admin_port(reqwest::Method::DELETE, "/admin/v1/sales/s/stock").await.refused(401, "unauthenticated");
    let padded = |bytes| api.admin_put("/sales/big").body(format!("{}{}", sale(1), " ".repeat(bytes)));
    padded(2 << 20).await.refused(413, "too_large");
    padded(2_000_000).await.expect(201);

    assert_eq!(api.feed("s").await, before);
    fleet.close("s").await;
}
