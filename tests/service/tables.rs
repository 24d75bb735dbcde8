//! The rows in MySQL: each order's own data in its own columns, and the tables that outside tools may read.

use futures_util::future::join_all;
use mysql_async::{Conn, Opts, OptsBuilder, prelude::Queryable};

use crate::support::*;

/// Each bit of `mix` says whether the order has one of its four optional parts.
fn parts(mix: usize) -> [Value; 4] {
    let all =
        [json!(format!("Zoë 🛒 {mix}")), json!(format!("{mix}@x.test")), json!({"zip": mix}), json!({"n": [mix]})];
    std::array::from_fn(|bit| if mix >> bit & 1 == 1 { all[bit].clone() } else { Value::Null })
}

/// MariaDB's bulk insert declares each column's type once, and a null has none. So a batch begins with each extreme.
#[tokio::test]
async fn a_batch_that_mixes_orders_with_and_without_details_stores_each_as_it_was_given() {
    let mut fleet = Fleet::start(1).await;
    let sales = [("bare-first", 0), ("full-first", 15)];
    for (id, _) in sales {
        fleet.open_sale(id, sale(21)).await;
    }
    let api = fleet.without_keeper().await;
    let mut orders = Vec::new();
    for (id, flip) in sales {
        for n in 0..21 {
            let [name, email, address, metadata] = parts(n ^ flip);
            let token = token_with(json!({"sub": n, "name": name, "email": email}));
            let body = merged(cart(&[("item", 1)]), json!({"address": address, "metadata": metadata}));
            let buy = || api.purchase(id, "", "key", body.clone()).bearer(&token).respond_async();
            orders.push((id, answered(buy).await.expect(202).id(), parts(n ^ flip)));
        }
    }

    fleet.add(|s| s).await;

    join_all(sales.map(|(id, _)| fleet.close(id))).await;
    assert_eq!(fleet.stores.count("SELECT COUNT(*) FROM events WHERE size = 21").await, 2, "a batch for each sale");
    for (id, order, parts) in orders {
        let record = api.record(id, &order).await;
        assert_eq!(["name", "email", "address", "metadata"].map(|part| record[part].clone()), parts);
    }
}

/// Creates an account with these grants on the test's database, and gives its URL.
async fn account(stores: &Stores, role: &str, grants: &[(&str, &str)]) -> String {
    let (database, name) = (&stores.database, format!("{}_{role}", stores.database));
    stores.sql(&format!("CREATE USER '{name}'@'127.0.0.1' IDENTIFIED BY 'test-password'")).await;
    for (privileges, table) in grants {
        stores.sql(&format!("GRANT {privileges} ON {database}.{table} TO '{name}'@'127.0.0.1'")).await;
    }
    format!("mysql://{name}:test-password@127.0.0.1:{}/{database}", stores.mysql.port())
}

#[tokio::test]
async fn ordinary_accounts_can_run_the_service_and_read_the_order_items_view() {
    let stores = Stores::shared().await;
    let needed = "SELECT, INSERT, UPDATE, DELETE, CREATE, CREATE VIEW, ALTER, DROP, INDEX";
    let service = account(&stores, "service", &[(needed, "*")]).await;
    let fleet = Fleet::on(stores, 1, |s| s.set("mysql.url", &service)).await;
    let items = json!([item("item", 5), {"id": "hat", "name": "Chapeau d'été 🎩", "price": 250, "stock": 5}]);
    fleet.open_sale("s", merged(sale(0), json!({"limit_per_buyer": 3, "items": items}))).await;
    let order = stored(|| fleet[0].purchase("s", "ann", "key", cart(&[("item", 1), ("hat", 2)]))).await.id();
    fleet[0].pay("s", &order, "p").json(merged(notice("p"), json!({"amount": 1500}))).await.expect(200);
    let reader = account(&fleet.stores, "reader", &["sales", "orders", "order_items"].map(|t| ("SELECT", t))).await;

    for url in [service, reader] {
        let options = OptsBuilder::from_opts(Opts::from_url(&url).unwrap()).prefer_socket(false);
        let mut connection = Conn::new(options).await.unwrap();
        let report = "SELECT CONCAT_WS('|', s.name, CONVERT(o.buyer USING utf8mb4), i.name, quantity, price, i.status) \
             FROM order_items i JOIN orders o ON o.sale_id = i.sale_id AND o.id = i.order_id \
             JOIN sales s ON s.id = i.sale_id ORDER BY item_id";
        let lines: Vec<String> = connection.query(report).await.unwrap();
        assert_eq!(lines, ["Test sale|ann|Chapeau d'été 🎩|2|250|paid", "Test sale|ann|Name of item|1|1000|paid"]);
    }
    fleet.close("s").await;
}
