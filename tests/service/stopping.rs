//! How a replica starts and stops, and how long it keeps an idle connection.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use reqwest::Method;

use crate::support::*;

async fn health(node: &Node, path: &str) -> [u16; 2] {
    [node.get(path).await.status, node.admin_port(Method::GET, path).await.status]
}

/// nginx asks no `/readyz`, and sends buyers as soon as the port is open.
#[tokio::test]
async fn a_buyer_who_comes_during_the_start_waits_for_its_end() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;
    fleet[0].admin_put("/blocklist/buyers/bot").await.expect(200);
    let mysql = Proxy::to(fleet.stores.mysql.port()).await;
    mysql.silence();
    let node = Node::spawn(&fleet.settings.clone().set("mysql.url", fleet.stores.mysql_url_via(&mysql)));
    node.process().await_port(node.replica.address().port()).await.unwrap();

    let (buyer, bot, ()) = tokio::join!(node.buy("s", "ann"), node.buy("s", "bot"), async {
        assert_eq!(health(&node, "/readyz").await, [503; 2]);
        mysql.heal();
    });

    buyer.expect(201);
    bot.refused(403, "blocked");
    fleet.close("s").await;
}

#[tokio::test]
async fn after_sigterm_readiness_fails_and_selling_goes_on() {
    let fleet = Fleet::with(1, |settings| settings.set("http.drain_ms", 60_000)).await;
    let node = &fleet[0];
    fleet.open_sale("s", sale(5)).await;
    assert_eq!(health(node, "/readyz").await, [200; 2]);

    node.process().signal(Signal::SIGTERM);
    eventually("readiness to fail", async || health(node, "/readyz").await == [503; 2]).await;
    assert_eq!(health(node, "/healthz").await, [200; 2]);
    fleet.close("s").await;
}

#[tokio::test]
async fn a_purchase_in_flight_at_the_stop_is_answered() {
    let mut fleet = Fleet::with(1, |settings| settings.role("api").set("orders.wait_ms", 10_000)).await;
    fleet.add(|settings| settings.role("worker")).await;
    fleet.open_sale("s", sale(5)).await;
    fleet[0].buy_patiently("s", "first").await;

    // The purchase waits for a commit, which waits for this lock.
    let mut lock = fleet.stores.connection().await;
    mysql_async::prelude::Queryable::query_drop(&mut lock, "BEGIN; SELECT 1 FROM sale_states FOR UPDATE")
        .await
        .unwrap();
    let purchase = tokio::spawn(fleet[0].buy("s", "second").into_future());
    let orders = async || fleet[0].get("/v1/sales/s/orders").buyer("second").await["data"][0]["status"] == "queued";
    eventually("the order to be queued", orders).await;
    fleet[0].process().signal(Signal::SIGTERM);
    eventually("the port to close", async || TcpStream::connect(fleet[0].replica.address()).is_err()).await;
    lock.disconnect().await.unwrap();

    purchase.await.unwrap().expect(201);
    assert!(fleet[0].process().wait(PATIENCE).await.unwrap().success());
    fleet[0].restart().await;
    fleet.close("s").await;
}

#[tokio::test]
#[ignore = "slow: waits out a balancer's idle time-out"]
async fn a_connection_can_be_used_again_after_61_idle_seconds() {
    let fleet = Fleet::start(1).await;
    let mut connection = BufReader::new(TcpStream::connect(fleet[0].replica.address()).unwrap());
    let mut ask = || {
        connection.get_mut().write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let head: Vec<_> = (&mut connection).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length =
            head.iter().find_map(|line| line.strip_prefix("content-length: ")).map_or(0, |n| n.parse().unwrap());
        std::io::Read::read_exact(&mut connection, &mut vec![0; length]).unwrap();
        assert_eq!(head.first().map(String::as_str), Some("HTTP/1.1 200 OK"));
    };
    ask();
    tokio::time::sleep(Duration::from_secs(61)).await;
    ask();
}
