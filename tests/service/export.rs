//! The CSV export: whole, filtered, safe to open in a spreadsheet, and never cut short in silence.

use std::collections::HashMap;

use crate::support::*;

type Row = HashMap<String, String>;

async fn export(api: &Api, query: &str) -> Vec<Row> {
    let file = api.admin_get(&format!("/sales/s/orders.csv{query}")).await.expect(200);
    assert_eq!(file.header("content-type"), "text/csv; charset=utf-8");
    assert_eq!(file.header("content-disposition"), "attachment; filename=\"s-orders.csv\"");
    let text = file.text.strip_prefix('\u{feff}').expect("spreadsheets need the mark to read UTF-8");
    assert!(text.starts_with("id,") && text.ends_with("\r\n"));
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[tokio::test]
async fn what_buyers_wrote_stays_text() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    let items = json!([item("item", 9), merged(item("-hat", 9), json!({"name": "=Chapeau d'été"}))]);
    fleet.open_sale("s", merged(sale(0), json!({"limit_per_buyer": 3, "items": items}))).await;
    assert!(export(api, "").await.is_empty());
    let claims = json!({"sub": "=1+1", "name": "Zoë \"Z\", 李\n<script>", "email": "@SUM(A1)"});
    let address = json!({"street": "=1+1", "phone": "+47 555"});
    let body = merged(cart(&[("-hat", 2), ("item", 1)]), json!({"address": address}));
    let order = api.purchase("s", "", "key", body).bearer(&token_with(claims)).await.expect(201);

    let [row] = &export(api, "").await[..] else { panic!("one order is one row") };

    let expected = json!({
        "id": order["id"], "sale": "s", "status": "unpaid", "buyer": "'=1+1", "name": "Zoë \"Z\", 李\n<script>",
        "email": "'@SUM(A1)", "items": "2 x -hat | 1 x item", "item_names": "'=Chapeau d'été | Name of item",
        "units": "3", "amount": "3000", "currency": "EUR", "created_at": order["created_at"],
        "expires_at": order["expires_at"], "address": address.to_string(), "metadata": "",
    });
    assert_eq!(json!(row), expected);
    assert_eq!(api.record("s", &order.id()).await["buyer"], "=1+1", "only the export marks text");
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_long_export_is_whole_takes_the_lists_filters_and_fails_loudly() {
    let mut fleet = Fleet::start(1).await;
    let proxy = Proxy::to(fleet.stores.mysql.port()).await;
    let url = fleet.stores.mysql_url_via(&proxy);
    fleet.add(|s| s.role("api").set("mysql.url", &url)).await;
    let api = &fleet[1];
    fleet.open_sale("s", sale(2100)).await;
    let mut orders: Vec<_> = fleet.winners("s", 0..2100).await.iter().map(Reply::id).collect();
    let paid = orders[7].clone();
    api.pay("s", &paid, "p").await.expect(200);
    orders.sort();
    let ids = async |query| export(api, query).await.iter().map(|row| row["id"].clone()).collect::<Vec<_>>();

    assert_eq!(ids("").await, orders);
    for query in ["?status=paid", "?buyer=buyer-7", "?payment=p"] {
        assert_eq!(ids(query).await, [paid.as_str()]);
    }
    api.admin_get("/sales/s/orders.csv?status=lost").await.refused(400, "invalid_request");
    api.admin_get("/sales/none/orders.csv").await.refused(404, "sale_not_found");

    // Slow replies leave time to take MySQL away between the first page and the last.
    proxy.delay(Duration::from_millis(300));
    let file = client().get(format!("{}/admin/v1/sales/s/orders.csv", api.admin_url)).bearer_auth(READ_KEY);
    let started = file.send().await.unwrap();
    proxy.refuse();
    assert_eq!(started.status(), 200);
    assert!(started.bytes().await.is_err(), "a part of the file looked whole");
    api.admin_get("/sales/s/orders.csv").await.refused(503, "unavailable");

    proxy.heal();
    fleet.audited("s").await;
}

#[tokio::test]
async fn json_cells_show_characters() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(1)).await;
    let body = r#"{"items": [{"item": "item"}],
        "address": {"stra\u00dfe":"M\u00fcnchen \ud83c\udfe0 1\/2","note":"\"a\"\n\\u00fc"},
        "metadata": {"z":12345678901234567890123,"a":1.10,"formula":"x\u003b\u003d1+1"}}"#;
    stored(|| fleet[0].buy("s", "ann").body(body)).await;

    let rows = export(&fleet[0], "").await;

    assert_eq!(rows[0]["address"], r#"{"straße":"München 🏠 1/2","note":"\"a\"\n\\u00fc"}"#);
    assert_eq!(rows[0]["metadata"], r#"{"z":12345678901234567890123,"a":1.10,"formula":"x;'=1+1"}"#);
}

#[tokio::test]
async fn timestamps_have_three_decimals() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(1)).await;
    let path = format!("/sales/s/orders/{}/extend", api.won("s", "ann").await);

    for (seconds, expected) in [("00", "00.000"), ("00.5", "00.500"), ("00.75", "00.750")] {
        api.admin_post(&path).json(json!({"expires_at": format!("2080-01-01T00:00:{seconds}Z")})).await.expect(200);
        assert_eq!(export(api, "").await[0]["expires_at"], format!("2080-01-01T00:00:{expected}Z"));
    }
}
