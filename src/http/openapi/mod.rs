//! The OpenAPI document. Its schemas are the wire types', and its admin paths, methods and keys are the router's own.

mod buyers;
mod entrance;
mod events;
mod operation;
mod orders;
mod sales;
mod schemas;
mod service;

pub use entrance::*;
pub use events::*;
pub use operation::Operation;
pub use orders::*;
pub use sales::*;
use schemas::Schemas;
use serde_json::{Value, json};

use super::admin;

const INTRODUCTION: &str = "\
Sells scarce stock to a crowd, exactly. There are two ports. The public one (`http.listen`) has the routes under `/v1` \
and the storefront. The admin one (`http.admin_listen`) has those under `/admin/v1`, the metrics and this document.

- Money is a whole number of the currency's smallest unit. Times are RFC 3339 and need an offset.
- An error is an RFC 9457 document with a stable `code`. 429 and 503 carry `Retry-After`.
- After a 503 or a lost answer the outcome is unknown. Send the same request again, with the same `Idempotency-Key` \
if it takes one.";

const TAGS: [(&str, &str); 6] = [
    (buyers::TAG, "The public port."),
    (sales::TAG, "Defining a sale, and watching and changing its stock."),
    (orders::TAG, "What the shop's back end does with orders and payments."),
    (events::TAG, "The feed and the webhooks carry the same events, which commit with the change that they tell of."),
    (entrance::TAG, "Who gets in."),
    (service::TAG, "For balancers, monitors and tools."),
];

pub fn document() -> Value {
    let admin = admin::table().into_iter().flat_map(|(path, routes)| {
        // OpenAPI has no place for a parameter's pattern in its path.
        let path = path.replace(":.+}", "}");
        routes.into_iter().map(move |route| (route.method, path.clone(), (route.describe)().for_key(route.scope)))
    });
    let others = buyers::routes().into_iter().chain(service::routes());
    let (mut paths, mut schemas) = (json!({}), Schemas::default());
    for (method, path, operation) in admin.chain(others.map(|(method, path, about)| (method, path.into(), about))) {
        paths[&path][method.as_str().to_lowercase()] = operation.finish(&path, &mut schemas);
    }
    let bearer = |description| json!({"type": "http", "scheme": "bearer", "description": description});
    let mut document = json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Doorbuster",
            "version": env!("CARGO_PKG_VERSION"),
            "description": INTRODUCTION,
            "license": {"name": env!("CARGO_PKG_LICENSE"), "identifier": env!("CARGO_PKG_LICENSE")},
        },
        "tags": TAGS.map(|(name, description)| json!({"name": name, "description": description})),
        "paths": paths,
        "webhooks": {"event": {"post": events::delivery().finish("", &mut schemas)}},
        "components": {
            "schemas": schemas.finish(),
            "securitySchemes": {
                "buyer_token": bearer("A JWT that the shop has signed. It names the buyer and needs `exp`."),
                "read_key": bearer("`auth.read_key`, which only reads."),
                "shop_key": bearer("`auth.shop_key`, which also handles orders, payments and passes."),
                "admin_key": bearer("`auth.admin_key`, which may do everything."),
            },
        },
    });
    schemas::adapt_for_generators(&mut document);
    document
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reference_leads_somewhere_and_every_operation_has_an_id_of_its_own() {
        let (document, text) = (document(), document().to_string());
        let values = |key: &'static str| text.split(key).skip(1).map(|rest| rest.split('"').next().unwrap());
        for pointer in values(r##""$ref":"#"##) {
            assert!(document.pointer(pointer).is_some(), "{pointer}");
        }
        let mut ids: Vec<_> = values(r#""operationId":""#).collect();
        ids.sort_unstable();
        assert!(!ids.is_empty() && ids.windows(2).all(|pair| pair[0] != pair[1]), "{ids:?}");
    }
}
