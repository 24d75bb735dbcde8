//! A sale's currency, ids and public fields, also for a stored sale that today's validation would reject.

use doorbuster::sandbox::Scratch;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    cli::{operator, run},
    support::*,
};

fn build_sale(currency: &str) -> Value {
    merged(sale(5), json!({"currency": currency}))
}

/// Creates the sale `s` without `show_stock`, as 0.1.0 stored it, and runs `statements` while the replica is stopped.
async fn start_with_stored_sale(statements: &[String]) -> Fleet {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;
    fleet[0].process().stop().await.unwrap();
    fleet.stores.sql("UPDATE sales SET definition = JSON_REMOVE(definition, '$.show_stock')").await;
    for statement in statements {
        fleet.stores.sql(statement).await;
    }
    for key in fleet.stores.keys().await {
        fleet.stores.redis(&["DEL", &key]).await;
    }
    fleet[0].restart().await;
    fleet
}

async fn start_with_invalid_currency() -> Fleet {
    let statement = "UPDATE sales SET currency = 'EUT', definition = JSON_SET(definition, '$.currency', 'EUT')";
    let fleet = start_with_stored_sale(&[statement.into()]).await;
    assert_eq!(stored(|| fleet[0].buy("s", "ann")).await["currency"], "EUT");
    fleet
}

/// Sends `PUT` over a socket, because an HTTP client would resolve the dot segments in `id`.
async fn put_sale_raw(api: &Api, id: &str) -> String {
    let body = sale(5).to_string();
    let request = format!(
        "PUT /admin/v1/sales/{id} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ADMIN_KEY}\r\n\
         Connection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut socket = tokio::net::TcpStream::connect(api.admin_url.trim_start_matches("http://")).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    tokio::time::timeout(PATIENCE, socket.read_to_string(&mut response)).await.unwrap().unwrap();
    response
}

#[tokio::test]
async fn currency_changes_without_orders() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;
    for currency in ["XCG", "ZWG", "SLE", "VES", "VED", "XOF", "jpy"] {
        let saved = fleet[0].put_sale("s", build_sale(currency)).await.expect(200);
        assert_eq!(saved["currency"], currency.to_uppercase());
    }
}

#[tokio::test]
async fn invalid_currency_gets_400() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;
    fleet[0].won("s", "ann").await;
    for currency in ["EUT", "XXX", "XTS", "XAU", "HRK"] {
        for (id, rehearsal) in [("s", false), ("new", false), ("new", true)] {
            let body = merged(build_sale(currency), json!({"rehearsal": rehearsal}));
            let response = fleet[0].put_sale(id, body).await.refused(400, "invalid_request");
            assert!(response.text.contains(&format!("currency: {currency}")), "{response:?}");
        }
    }
}

#[tokio::test]
async fn stored_order_makes_currency_immutable() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(5)).await;
    api.cancel("s", "ann", &api.won("s", "ann").await).await.expect(200);

    api.put_sale("s", build_sale("JPY")).await.refused(409, "currency_immutable");

    assert_eq!(api.put_sale("s", build_sale("eur")).await.expect(200)["version"], 1);
}

#[tokio::test]
async fn queued_order_makes_currency_immutable() {
    let mut fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;
    let api = fleet.without_keeper().await;
    api.buy("s", "ann").await.expect(202);

    api.put_sale("s", build_sale("JPY")).await.refused(409, "currency_immutable");
}

#[tokio::test]
async fn stored_invalid_currency_stays_editable() {
    let fleet = start_with_invalid_currency().await;
    let api = &fleet[0];

    assert_eq!(api.edit("s", json!({"name": "Renamed"})).await.expect(200)["currency"], "EUT");
    assert_eq!(api.admin_post("/sales/s/pause").await.expect(200)["state"], "paused");

    api.put_sale("new", build_sale("EUT")).await.refused(400, "invalid_request");
}

#[tokio::test]
async fn stored_invalid_currency_can_be_rehearsed() {
    let fleet = start_with_invalid_currency().await;
    let arguments = ["rehearse", "s", "--json", "--buyers=5", "--abandon=0", "--pay-late=0"];
    let report = run(&operator(&fleet), &arguments).await.succeeded().json();
    assert_eq!(report["stock"]["items"][0]["paid"], 5, "{report}");
}

#[tokio::test]
async fn dot_segment_is_no_sale_id() {
    let fleet = Fleet::start(1).await;
    for id in [".", "..", "%2E", "%2e%2E"] {
        let response = put_sale_raw(&fleet[0], id).await;
        assert!(response.starts_with("HTTP/1.1 400") && response.contains("id: must not be"), "{id}: {response}");
    }
    fleet[0].put_sale("...", sale(5)).await.expect(201);
    assert_eq!(column(&fleet[0].listed("/sales", "").await, "id"), ["..."]);
}

#[tokio::test]
async fn dot_segment_is_no_item_id() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;
    for (sale_id, item_id) in [("s", "."), ("new", "..")] {
        let body = merged(sale(5), json!({"items": [item("item", 5), item(item_id, 5)]}));
        let response = fleet[0].put_sale(sale_id, body).await.refused(400, "invalid_request");
        assert!(response.text.contains("items[1].id"), "{response:?}");
    }
}

#[tokio::test]
async fn stored_dot_sale_id_keeps_catalog_readable() {
    let tables = ["sale_states", "sale_items", "events", "changes"];
    let mut statements = tables.map(|table| format!("UPDATE {table} SET sale_id = '..'")).to_vec();
    statements.push("UPDATE sales SET id = '..', definition = JSON_SET(definition, '$.id', '..')".into());
    let fleet = start_with_stored_sale(&statements).await;

    fleet.open_sale("t", sale(1)).await;

    assert_eq!(column(&fleet[0].listed("/sales", "limit=1").await, "id"), ["..", "t"]);
    let response = put_sale_raw(&fleet[0], "..").await;
    assert!(response.starts_with("HTTP/1.1 200"), "{response}");
    fleet.close("t").await;
}

#[tokio::test]
async fn stored_dot_item_id_stays_editable() {
    let statements = [
        "UPDATE sale_items SET item_id = '..'",
        "UPDATE sales SET definition = JSON_SET(definition, '$.items[0].id', '..')",
    ];
    let fleet = start_with_stored_sale(&statements.map(String::from)).await;
    stored(|| fleet[0].purchase("s", "ann", "key", cart(&[("..", 1)]))).await;

    fleet[0].edit("s", json!({"name": "Renamed"})).await.expect(200);
}

#[tokio::test]
async fn public_document_has_only_documented_fields() {
    let fleet = Fleet::start(1).await;
    let details = json!({"limit_per_buyer": 1, "description": "Wool", "image_url": "https://shop.test/i.png"});
    let stored_item = merged(item("item", 5), details);
    fleet.open_sale("s", merged(sale(0), json!({"items": [stored_item]}))).await;

    let expected = json!({
        "id": "s", "state": "open", "name": "Test sale", "currency": "EUR", "starts_at": "2020-01-01T00:00:00.000Z",
        "ends_at": "2090-01-01T00:00:00.000Z", "payment_window_s": 1800, "limit_per_buyer": 1, "access": "open",
        "require_address": false, "rehearsal": false,
        "items": [merged(stored_item, json!({"stock": null, "availability": "available"}))],
    });
    assert_eq!(fleet[0].get("/v1/sales/s").await.expect(200).body, expected);
}

#[tokio::test]
async fn sale_file_enables_show_stock() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;
    let scratch = Scratch::new().unwrap();
    let path = scratch.path().join("s.json");
    std::fs::write(&path, merged(sale(5), json!({"id": "s", "show_stock": true})).to_string()).unwrap();

    let applied = run(&operator(&fleet), &["sale", "apply", path.to_str().unwrap()]).await.succeeded();

    assert!(applied.out.contains("~ show_stock: false -> true"), "{applied:?}");
    let shown = run(&operator(&fleet), &["sale", "show", "s"]).await.succeeded();
    assert!(shown.out.contains("opening stock shown to buyers"), "{shown:?}");
    assert_eq!(fleet[0].get("/v1/sales/s").await["items"][0]["stock"], 5);
}

#[tokio::test]
async fn dry_run_rejects_invalid_currency() {
    let fleet = Fleet::start(1).await;
    let scratch = Scratch::new().unwrap();
    let path = scratch.path().join("s.json");
    std::fs::write(&path, merged(build_sale("EUT"), json!({"id": "s"})).to_string()).unwrap();

    run(&operator(&fleet), &["sale", "apply", "--dry-run", path.to_str().unwrap()]).await.failed("currency: EUT");
}
