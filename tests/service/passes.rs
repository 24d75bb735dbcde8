//! Passes that the shop issues after its own captcha or invitation.

use futures_util::future::join_all;

use crate::support::*;

fn by_pass(stock: u64) -> Value {
    merged(sale(stock), json!({"access": "pass", "limit_per_buyer": 5}))
}

fn issue(node: &Node, sale: &str, body: Value) -> Call {
    node.admin_post(&format!("/sales/{sale}/passes")).bearer(SHOP_KEY).json(body)
}

async fn pass_for(node: &Node, sale: &str, buyer: &str) -> String {
    issue(node, sale, json!({"buyer": buyer})).await.expect(201)["pass"].as_str().unwrap().to_owned()
}

fn buy(node: &Node, key: &str, units: u64, pass: &str) -> Call {
    node.purchase("s", "ann", key, cart(&[("item", units)])).header("purchase-pass", pass)
}

#[tokio::test]
async fn a_pass_is_bound_to_buyer_and_sale_and_spent_by_one_order() {
    let fleet = Fleet::start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", by_pass(3)).await;
    fleet.open_sale("other", by_pass(3)).await;

    a.buy("s", "ann").await.refused(403, "pass_required");
    for wrong in ["nonsense".to_owned(), pass_for(a, "s", "bob").await, pass_for(a, "other", "ann").await] {
        buy(b, "key", 1, &wrong).await.refused(403, "pass_required");
    }

    let pass = pass_for(a, "s", "ann").await;
    buy(b, "too many", 4, &pass).await.refused(409, "not_enough_stock");
    let replies = join_all((0..20).map(|n| buy(&fleet[n % 2], &n.to_string(), 1, &pass).into_future())).await;
    let (won, lost): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 201);
    assert_eq!(won.len(), 1);
    assert!(lost.iter().all(|reply| reply.code() == "pass_required"), "{lost:?}");

    a.cancel("s", "ann", &won[0].id()).await.expect(200);
    buy(a, "after cancelling", 1, &pass).await.refused(403, "pass_required");
    buy(a, "new pass", 1, &pass_for(b, "s", "ann").await).await.expect(201);

    a.put_sale("s", sale(3)).await.expect(200);
    eventually("the sale to be open", async || b.get("/v1/sales/s").await["access"] == "open").await;
    eventually("the sale to be open", async || a.get("/v1/sales/s").await["access"] == "open").await;
    fleet.close("s").await;
}

#[tokio::test]
async fn a_pass_expires_but_its_order_can_still_be_replayed() {
    let fleet = Fleet::start(1).await;
    let node = &fleet[0];
    fleet.open_sale("s", by_pass(5)).await;
    let order = buy(node, "key", 1, &pass_for(node, "s", "ann").await).await.expect(201);

    let issued = issue(node, "s", json!({"buyer": "ann", "ttl_s": 1})).await.expect(201);
    let expires_at: doorbuster::model::Timestamp = issued["expires_at"].as_str().unwrap().parse().unwrap();
    eventually("the pass's time to be up", async || doorbuster::model::Timestamp::now() > expires_at).await;
    let expired = issued["pass"].as_str().unwrap();
    buy(node, "another", 1, expired).await.refused(403, "pass_required");
    assert_eq!(buy(node, "key", 1, expired).await.expect(200).id(), order.id());
    assert_eq!(node.buy("s", "ann").await.expect(200).id(), order.id());
    fleet.audited("s").await;
}

#[tokio::test]
async fn passes_are_issued_only_to_the_shop_and_die_with_their_sale() {
    let fleet = Fleet::start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", by_pass(5)).await;
    fleet.open_sale("open", sale(5)).await;
    let ann = json!({"buyer": "ann"});
    issue(a, "s", ann.clone()).bearer(READ_KEY).await.refused(403, "forbidden");
    issue(a, "none", ann.clone()).await.refused(404, "sale_not_found");
    issue(a, "open", ann).await.refused(400, "invalid_request");
    for bad in [json!({}), json!({"buyer": ""}), json!({"buyer": "ann", "ttl_s": 0})] {
        issue(a, "s", bad).await.refused(400, "invalid_request");
    }

    let old = pass_for(b, "s", "ann").await;
    a.admin_delete("/sales/s").await.expect(204);
    assert_eq!(fleet.stores.count("SELECT COUNT(*) FROM rooms").await, 0);
    a.put_sale("s", merged(by_pass(5), json!({"name": "Namesake"}))).await.expect(201);
    eventually("the namesake", async || b.get("/v1/sales/s").await["name"] == "Namesake").await;
    buy(b, "key", 1, &old).await.refused(403, "pass_required");
    buy(b, "key", 1, &pass_for(a, "s", "ann").await).await.expect(201);
    fleet.audited("s").await;
}
