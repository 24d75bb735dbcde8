//! Rules that hold for every admin route in the OpenAPI document.

use reqwest::Method;

use crate::support::*;

/// Each route under `/admin/v1`, with its parameters naming a room sale, an order and a block that this creates.
async fn set_up_routes(fleet: &Fleet) -> Vec<(Method, String)> {
    let api = &fleet[0];
    fleet.open_sale("s", sale(1)).await;
    let order_id = api.wins_soon("s", "ann", "key").await;
    api.put_sale("s", merged(sale(1), json!({"access": "room"}))).await.expect(200);
    api.admin_put("/blocklist/buyers/reseller").await.expect(200);
    eventually("the room to open", async || api.admin_get("/sales/s/room").await.status == 200).await;

    let arguments = [("{sale}", "s"), ("{order}", &order_id), ("{kind}", "buyers"), ("{value}", "reseller")];
    let document = api.admin_port(Method::GET, "/openapi.json").await.expect(200);
    let mut routes = Vec::new();
    for (pattern, operations) in document["paths"].as_object().unwrap() {
        let Some(pattern) = pattern.strip_prefix("/admin/v1") else { continue };
        let path = arguments.iter().fold(pattern.to_owned(), |path, (name, value)| path.replace(name, value));
        let methods = operations.as_object().unwrap().keys().map(|method| method.to_uppercase().parse().unwrap());
        routes.extend(methods.map(|method| (method, path.clone())));
    }
    assert!(routes.contains(&(Method::GET, "/outcomes".into())));
    routes
}

#[tokio::test]
async fn head_succeeds_wherever_get_does() {
    let fleet = Fleet::start(1).await;
    let api_routes = set_up_routes(&fleet).await.into_iter().filter(|(method, _)| method == Method::GET);
    let other_paths = ["/", "/docs", "/openapi.json", "/metrics", "/healthz", "/readyz"].map(String::from);
    for path in api_routes.map(|(_, path)| format!("/admin/v1{path}")).chain(other_paths) {
        let get_response = fleet[0].admin_port(Method::GET, &path).bearer(READ_KEY).await.expect(200);
        let head_response = fleet[0].admin_port(Method::HEAD, &path).bearer(READ_KEY).await.expect(200);
        assert_eq!(head_response.header("content-type"), get_response.header("content-type"));
    }
}

#[tokio::test]
async fn head_requires_a_key() {
    let fleet = Fleet::start(1).await;
    fleet[0].admin_port(Method::HEAD, "/admin/v1/sales").await.expect(401);
}

#[tokio::test]
async fn unknown_query_parameter_is_rejected() {
    let fleet = Fleet::start(1).await;
    fleet[0].admin_get("/outcomes?sale=x").await.refused(400, "invalid_request");
    for (method, path) in set_up_routes(&fleet).await {
        let response = fleet[0].admin(method, &format!("{path}?dry_run=1")).await.refused(400, "invalid_request");
        assert!(response["detail"].as_str().unwrap().starts_with("dry_run: unknown query parameter"), "{response:?}");
    }
}

#[tokio::test]
async fn webhook_backlog_is_paginated() {
    let (shop, warehouse) = (Receiver::start().await, Receiver::start().await);
    let tables = format!("{}\n{}", shop.table("shop"), warehouse.table("warehouse"));
    let fleet = Fleet::with(1, |settings| settings.file(&tables)).await;
    let first_page = fleet[0].admin_get("/webhooks?limit=1").await.expect(200);
    assert_eq!((&first_page["data"][0]["receiver"], &first_page["data"][1]), (&json!("shop"), &Value::Null));
    let cursor = first_page["next"].as_str().unwrap();
    let last_page = fleet[0].admin_get(&format!("/webhooks?limit=1&after={cursor}")).await.expect(200);
    assert_eq!((&last_page["data"][0]["receiver"], &last_page["next"]), (&json!("warehouse"), &Value::Null));
}
