//! The three admin keys, route by route.

use std::collections::BTreeSet;

use reqwest::Method;

use crate::support::*;

/// Each key may do what those before it may.
const KEYS: [&str; 3] = [READ_KEY, SHOP_KEY, ADMIN_KEY];

/// Every route, with the weakest key that may call it.
const ROUTES: &[(&str, &str, &str)] = &[
    (READ_KEY, "GET", "/sales"),
    (READ_KEY, "GET", "/sales/{sale}"),
    (READ_KEY, "GET", "/sales/{sale}/stock"),
    (READ_KEY, "GET", "/sales/{sale}/orders"),
    (READ_KEY, "GET", "/sales/{sale}/orders/{id}"),
    (READ_KEY, "GET", "/sales/{sale}/orders.csv"),
    (READ_KEY, "GET", "/sales/{sale}/payments"),
    (READ_KEY, "GET", "/sales/{sale}/events"),
    (READ_KEY, "GET", "/sales/{sale}/audit"),
    (READ_KEY, "GET", "/sales/{sale}/webhooks"),
    (READ_KEY, "GET", "/sales/{sale}/room"),
    (READ_KEY, "GET", "/webhooks"),
    (READ_KEY, "GET", "/outcomes"),
    (READ_KEY, "GET", "/blocklist/{kind}"),
    (READ_KEY, "GET", "/blocklist/{kind}/{value}"),
    (SHOP_KEY, "POST", "/sales/{sale}/passes"),
    (SHOP_KEY, "POST", "/sales/{sale}/orders"),
    (SHOP_KEY, "POST", "/sales/{sale}/orders/{id}/payments"),
    (SHOP_KEY, "POST", "/sales/{sale}/orders/{id}/cancel"),
    (SHOP_KEY, "POST", "/sales/{sale}/orders/{id}/extend"),
    (SHOP_KEY, "POST", "/sales/{sale}/orders/{id}/refund"),
    (SHOP_KEY, "POST", "/sales/{sale}/extend"),
    (SHOP_KEY, "POST", "/sales/{sale}/payments/{reference}/refunded"),
    (ADMIN_KEY, "PUT", "/sales/{sale}"),
    (ADMIN_KEY, "DELETE", "/sales/{sale}"),
    (ADMIN_KEY, "POST", "/sales/{sale}/pause"),
    (ADMIN_KEY, "POST", "/sales/{sale}/resume"),
    (ADMIN_KEY, "POST", "/sales/{sale}/items/{item}/adjustments"),
    (ADMIN_KEY, "POST", "/sales/{sale}/webhooks/replay"),
    (ADMIN_KEY, "PUT", "/blocklist/{kind}/{value}"),
    (ADMIN_KEY, "DELETE", "/blocklist/{kind}/{value}"),
    (ADMIN_KEY, "DELETE", "/buyers/{buyer}/personal-data"),
];

/// A route without the names of its parameters.
fn shape(method: &str, path: &str) -> String {
    let segments: Vec<_> = path.split('/').map(|part| if part.starts_with('{') { "*" } else { part }).collect();
    format!("{} {}", method.to_uppercase(), segments.join("/"))
}

/// The OpenAPI document is made from the router's own table.
async fn served_routes(api: &Api) -> BTreeSet<String> {
    let document = api.admin_port(Method::GET, "/openapi.json").await.expect(200);
    let paths = document["paths"].as_object().unwrap().iter();
    let admin = paths.filter_map(|(path, methods)| Some((path.strip_prefix("/admin/v1")?, methods.as_object()?)));
    admin.flat_map(|(path, methods)| methods.keys().map(|method| shape(method, path))).collect()
}

#[tokio::test]
async fn each_route_takes_its_own_key_and_the_stronger_ones_and_no_other() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    assert_eq!(served_routes(api).await, ROUTES.iter().map(|(_, method, route)| shape(method, route)).collect());

    for &(weakest, method, route) in ROUTES {
        let path = format!("/admin/v1{}", route.replace("{kind}", "buyers").replace(['{', '}'], ""));
        let admin = || api.admin_port(method.parse().unwrap(), &path).json(json!({}));

        admin().await.refused(401, "unauthenticated");
        for wrong in [&token("ann"), BUYER_SECRET, &ADMIN_KEY[1..], &format!("{ADMIN_KEY}x")] {
            admin().bearer(wrong).await.refused(401, "unauthenticated");
        }
        let (weaker, enough) = KEYS.split_at(KEYS.iter().position(|key| *key == weakest).unwrap());
        for key in weaker {
            let reply = admin().bearer(key).await;
            assert_eq!((reply.status, reply.code()), (403, "forbidden"), "{method} {route} with {key}");
        }
        for key in enough {
            let reply = admin().bearer(key).await;
            let reached = ![401, 403, 405].contains(&reply.status) && reply["code"] != "not_found";
            assert!(reached && reply.status < 500, "{method} {route} with {key}: {}", reply.text);
        }
        api.request(method.parse().unwrap(), &path).bearer(ADMIN_KEY).await.refused(404, "not_found");
    }
    api.get("/metrics").await.refused(404, "not_found");
}

#[tokio::test]
async fn every_key_of_a_list_works_while_keys_are_rotated() {
    let fleet = Fleet::with(1, |s| s.set("auth.read_key", r#"["the-new-read-key", "the-old-read-key"]"#)).await;

    for key in ["the-new-read-key", "the-old-read-key"] {
        fleet[0].admin_get("/sales").bearer(key).await.expect(200);
    }
    fleet[0].admin_get("/sales").bearer(READ_KEY).await.refused(401, "unauthenticated");
}
