//! An address without text: `require_address` rejects it, and it never hides an address that has text.

use crate::support::*;

const BLANK_ADDRESSES: [&str; 6] = [
    "{}",
    r#"{"x": 1}"#,
    r#"{"street" : "   ", "city": ""}"#,
    r#"{"lines": [" ", {"city": "\t\n"}], "verified": true, "zip": null}"#,
    r#"{"street": "\u0020\u00a0\u3000\u200b"}"#,
    r#"{"a \"quoted\" key": {}}"#,
];

fn parse_blank_addresses() -> [Value; 6] {
    BLANK_ADDRESSES.map(|address| serde_json::from_str(address).unwrap())
}

fn purchase_with_address(api: &Api, buyer: &str, address: &Value) -> Call {
    api.purchase("s", buyer, "key", merged(cart(&[("item", 1)]), json!({"address": address})))
}

async fn open_sale(require_address: bool) -> Fleet {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", merged(sale(10), json!({"require_address": require_address}))).await;
    fleet
}

#[tokio::test]
async fn blank_body_address_gets_422() {
    let fleet = open_sale(true).await;
    for address in BLANK_ADDRESSES {
        let body = format!(r#"{{"items": [{{"item": "item"}}], "address": {address}}}"#);
        fleet[0].buy("s", "ann").body(body).await.refused(422, "address_required");
    }
    stored(|| purchase_with_address(&fleet[0], "ann", &json!({"x": 1, "lines": [" ", {"city": "東"}]}))).await;
}

#[tokio::test]
async fn blank_token_address_gets_422() {
    let fleet = open_sale(true).await;
    for address in parse_blank_addresses() {
        let token = token_with(json!({"sub": "ann", "address": address}));
        fleet[0].buy("s", "ann").bearer(&token).await.refused(422, "address_required");
    }
}

#[tokio::test]
async fn blank_body_address_keeps_token_address() {
    let fleet = open_sale(true).await;
    for (index, address) in parse_blank_addresses().iter().enumerate() {
        let token = token_with(json!({"sub": format!("buyer-{index}"), "address": {"locality": "Oslo"}}));
        let order = stored(|| purchase_with_address(&fleet[0], "", address).bearer(&token)).await;
        assert_eq!(order["address"], json!({"locality": "Oslo"}));
    }
}

#[tokio::test]
async fn blank_payment_address_keeps_order_address() {
    let fleet = open_sale(true).await;
    let api = &fleet[0];
    let expected = json!({"locality": "Oslo"});
    for (index, address) in parse_blank_addresses().iter().enumerate() {
        let buyer = format!("buyer-{index}");
        let order = stored(|| purchase_with_address(api, &buyer, &expected)).await.id();
        let notification = merged(notice(&buyer), json!({"address": address}));
        let receipt = api.admin_post(&format!("/sales/s/orders/{order}/payments")).json(notification).await.expect(200);
        assert_eq!((&receipt["outcome"], &receipt["order"]["address"]), (&json!("applied"), &expected));
        assert_eq!(api.record("s", &order).await["address"], expected);
    }
}

#[tokio::test]
async fn optional_address_without_text_is_stored() {
    let fleet = open_sale(false).await;
    let address = json!({"pickup_point": 17});
    assert_eq!(stored(|| purchase_with_address(&fleet[0], "ann", &address)).await["address"], address);
}
