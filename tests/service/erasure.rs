//! Erasing a buyer: the reported order count, and the reasons that operators wrote about them.

use crate::support::*;

fn erase_buyer(api: &Api, buyer: &str) -> Call {
    api.admin_delete(&format!("/buyers/{buyer}/personal-data"))
}

async fn add_block(api: &Api, entry: &str, reason: &str) {
    api.admin_put(&format!("/blocklist/{entry}")).json(json!({"reason": reason})).await.expect(200);
}

async fn get_block_reason(api: &Api, entry: &str) -> Value {
    api.admin_get(&format!("/blocklist/{entry}")).await.expect(200)["reason"].clone()
}

/// The buyer `ann` has one e-mail address in the token and another in the order's metadata.
async fn start_with_order() -> Fleet {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;
    let token = token_with(json!({"sub": "ann", "email": "Ann@x.test"}));
    let body = merged(cart(&[("item", 1)]), json!({"metadata": {"contact": ["Änn <änn@work.test>"]}}));
    stored(|| fleet[0].purchase("s", "ann", "key", body.clone()).bearer(&token)).await;
    fleet
}

#[tokio::test]
async fn header_counts_orders_of_all_sales() {
    let fleet = start_with_order().await;
    let api = &fleet[0];
    fleet.open_sale("t", sale(5)).await;
    api.won("t", "ann").await;
    api.won("t", "bob").await;

    for (buyer, expected) in [("ann", "2"), ("ann", "2"), ("Ann", "0")] {
        assert_eq!(answered(|| erase_buyer(api, buyer)).await.expect(204).header("erased-orders"), expected);
    }
}

#[tokio::test]
async fn block_stays_without_reason() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(5)).await;
    add_block(api, "buyers/ann", "Ann Smith resells").await;

    erase_buyer(api, "ann").await.expect(204);

    assert_eq!(get_block_reason(api, "buyers/ann").await, Value::Null);
    api.buy("s", "ann").await.refused(403, "blocked");
}

#[tokio::test]
async fn other_block_reasons_are_redacted() {
    let fleet = start_with_order().await;
    let api = &fleet[0];
    let cases = [
        ("buyers/bob", "ann@x.test's card; ask ANN@X.test.", "[erased]'s card; ask [erased]."),
        (
            "addresses/192.0.2.7",
            "用户'ann@x.test' (ÄNN@work.test), bob@x.test",
            "用户'[erased]' ([erased]), bob@x.test",
        ),
        ("buyers/joann", "joann@x.test, jo.ann@x.test, ann@x.test.uk", "joann@x.test, jo.ann@x.test, ann@x.test.uk"),
    ];
    for (entry, reason, _) in cases {
        add_block(api, entry, reason).await;
    }

    answered(|| erase_buyer(api, "ann")).await.expect(204);

    for (entry, _, expected) in cases {
        assert_eq!(get_block_reason(api, entry).await, expected);
    }
}

#[tokio::test]
async fn adjustment_reasons_are_redacted() {
    let fleet = start_with_order().await;
    let api = &fleet[0];
    let body = json!({"delta": 1, "reason": "returned by\nann@x.test"});
    let adjust_stock = || api.admin_post("/sales/s/items/item/adjustments").key("once").json(body.clone());
    let expected = merged(adjust_stock().await.expect(200).body, json!({"reason": "returned by\n[erased]"}));

    answered(|| erase_buyer(api, "ann")).await.expect(204);

    assert_eq!(adjust_stock().await.expect(200).body, expected);
    assert_eq!(api.feed("s").await.last().unwrap()["data"], expected);
    fleet.close("s").await;
}
