//! The shipped HAProxy and nginx settings in front of three replicas, with only addresses and paths changed.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use doorbuster::sandbox::{Port, Process, Scratch};
use futures_util::future::join_all;

use super::read;
use crate::support::*;

const LANES: usize = 8;

pub(super) struct Balancer {
    pub api: Api,
    /// HAProxy's statistics.
    stats: Option<Api>,
    _process: Process,
    _ports: [Port; 2],
    _scratch: Scratch,
}

/// A shipped file with the fleet for its servers and these further changes, each of which must apply.
fn adapted(path: &str, fleet: &Fleet, changes: &[(&str, String)]) -> String {
    let servers = ["10.0.0.11:8080", "10.0.0.12:8080", "10.0.0.13:8080"];
    let servers = servers.into_iter().zip(fleet.nodes.iter().map(|node| node.replica.address().to_string()));
    let text = servers.chain(changes.iter().cloned()).fold(read(path), |text, (old, new)| {
        assert!(text.contains(old), "{path} has no {old:?}");
        text.replace(old, &new)
    });
    assert!(!text.contains("10.0.0."), "{path} names a server that is not this test's");
    text
}

impl Balancer {
    pub async fn haproxy(fleet: &Fleet, retries: bool) -> Self {
        let (scratch, ports) = (Scratch::new().unwrap(), [Port::claim().unwrap(), Port::claim().unwrap()]);
        let mut changes = vec![
            ("bind :80", format!("bind {}", ports[0].address())),
            ("127.0.0.1:8404", ports[1].address().to_string()),
        ];
        changes.extend((!retries).then(|| ("retries 2", "retries 0".into())));
        let file = scratch.write("haproxy.cfg", adapted("config/haproxy.cfg", fleet, &changes)).unwrap();
        let mut command = Command::new("haproxy");
        // -dW: a warning about the settings stops the start.
        command.args(["-db", "-dW", "-f"]).arg(file);
        let stats = Api::new(format!("http://{}", ports[1].address()), "");
        Self { stats: Some(stats), ..Self::start(command, ports, scratch).await }
    }

    pub async fn nginx(fleet: &Fleet) -> Self {
        let (scratch, ports) = (Scratch::new().unwrap(), [Port::claim().unwrap(), Port::claim().unwrap()]);
        let here = scratch.path().display();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temporary = temporary.map(|kind| format!("{kind}_temp_path {here}/{kind};")).concat();
        let changes = [
            ("listen 80", format!("listen {}", ports[0].address())),
            ("/run/nginx.pid", format!("{here}/pid")),
            ("/var/cache/nginx", format!("{here}/cache")),
            ("\nhttp {", format!("\nhttp {{ {temporary}")),
        ];
        let file = scratch.write("nginx.conf", adapted("config/nginx.conf", fleet, &changes)).unwrap();
        let mut command = Command::new("nginx");
        // Without a master it stays this user, who owns the scratch directory.
        command.args(["-e", "stderr", "-g", "daemon off; master_process off;", "-c"]).arg(file);
        Self::start(command, ports, scratch).await
    }

    async fn start(command: Command, ports: [Port; 2], scratch: Scratch) -> Self {
        let process = Process::spawn(command, scratch.path().join("log")).unwrap();
        process.await_port(ports[0].number()).await.unwrap();
        let api = Api::new(format!("http://{}", ports[0].address()), "");
        Self { api, stats: None, _process: process, _ports: ports, _scratch: scratch }
    }

    /// Waits until the balancer sends purchases to this replica.
    async fn uses(&self, node: &Node) {
        eventually("the balancer to use the replica", async || node.metric("doorbuster_purchases_total").await >= 10.0)
            .await;
    }

    async fn sees_down(&self, server: &str) -> bool {
        let table = self.stats.as_ref().unwrap().get("/stats;csv").await.expect(200).text;
        table.lines().any(|row| row.starts_with(&format!("replicas,{server},")) && row.contains(",DOWN,"))
    }

    /// Buyers arrive, one request each and no retry, for as long as `meanwhile` runs. Returns how many bought, and what
    /// the others got. That may be no answer: HAProxy passes the close of a kept-alive connection on to the client.
    async fn under_load(&self, meanwhile: impl Future<Output = ()>) -> (usize, Vec<reqwest::Result<Reply>>) {
        let (done, next) = (AtomicBool::new(false), AtomicUsize::new(0));
        let lane = async |_| {
            let mut replies = Vec::new();
            while !done.load(Relaxed) {
                replies.push(self.api.buy("s", &format!("buyer-{}", next.fetch_add(1, Relaxed))).try_send().await);
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            replies
        };
        let (replies, ()) = tokio::join!(join_all((0..LANES).map(lane)), async {
            meanwhile.await;
            done.store(true, Relaxed);
        });
        let (bought, failed): (Vec<_>, _) =
            replies.into_iter().flatten().partition(|reply| matches!(reply, Ok(Reply { status: 200..=202, .. })));
        (bought.len(), failed)
    }
}

pub(super) async fn fleet(adjust: impl FnOnce(Settings) -> Settings) -> Fleet {
    let fleet = Fleet::with(3, adjust).await;
    fleet.open_sale("s", sale(PLENTY)).await;
    fleet
}

async fn restart_each_replica_under_load(fleet: &Fleet, balancer: &Balancer) {
    let (bought, failed) = balancer
        .under_load(async {
            for node in &fleet.nodes {
                balancer.uses(node).await;
                assert!(node.process().stop().await.unwrap().success());
                node.restart().await;
                balancer.uses(node).await;
            }
        })
        .await;

    assert!(failed.is_empty(), "{} requests failed, first {:?}", failed.len(), failed[0]);
    println!("{bought} purchases through three restarts, and none failed");
    fleet.audited("s").await;
    assert_eq!(fleet[0].stock("s").await["unpaid"], bought);
    assert_eq!(fleet.stores.count("SELECT COUNT(*) FROM orders").await, bought as i64);
    let surplus = PLENTY as i64 - bought as i64 - 5;
    assert!(fleet[0].restock("s", "item", -surplus).await.status < 300);
    fleet.close("s").await;
}

/// With retries off, so that HAProxy cannot hide a failure. Its health check lags by up to 3 s.
#[tokio::test]
#[ignore = "needs haproxy"]
async fn a_rolling_restart_behind_haproxy_fails_no_request_and_loses_nothing() {
    let fleet = fleet(|settings| settings.unset("http.drain_ms")).await;
    restart_each_replica_under_load(&fleet, &Balancer::haproxy(&fleet, false).await).await;
}

#[tokio::test]
#[ignore = "needs haproxy"]
async fn as_a_control_the_same_stop_without_a_drain_fails_requests() {
    let fleet = fleet(|settings| settings.set("http.drain_ms", 0)).await;
    let balancer = Balancer::haproxy(&fleet, false).await;
    let stop = async {
        balancer.uses(&fleet[0]).await;
        fleet[0].process().stop().await.unwrap();
        eventually("HAProxy to notice", async || balancer.sees_down("a").await).await;
    };
    let (_, failed) = balancer.under_load(stop).await;
    assert!(failed.iter().flatten().any(|reply| reply.status >= 500), "{failed:?}");
}

#[tokio::test]
#[ignore = "needs haproxy"]
async fn haproxy_hides_a_killed_replica_and_no_buyer_gets_two_orders() {
    let fleet = fleet(|settings| settings).await;
    let balancer = Balancer::haproxy(&fleet, true).await;
    let kill = async {
        balancer.uses(&fleet[0]).await;
        fleet[0].process().kill();
        eventually("HAProxy to notice", async || balancer.sees_down("a").await).await;
    };
    let (bought, failed) = balancer.under_load(kill).await;
    assert!(failed.is_empty(), "{} requests failed, first {:?}", failed.len(), failed[0]);
    fleet.audited("s").await;
    assert_eq!(fleet[1].stock("s").await["unpaid"], bought);
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_rolling_restart_behind_nginx_fails_no_request_and_loses_nothing() {
    let fleet = fleet(|settings| settings.set("http.drain_ms", 500)).await;
    restart_each_replica_under_load(&fleet, &Balancer::nginx(&fleet).await).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx_caches_what_everyone_shares_and_nothing_that_is_one_buyers() {
    let fleet = fleet(|settings| settings).await;
    let balancer = Balancer::nginx(&fleet).await;
    let nginx = &balancer.api;
    let page = nginx.get("/sales/s").await.expect(200).text;
    let asset = page.split('"').find(|text| text.contains("/assets/")).expect("the page has assets");
    let asset = &asset[asset.find("/assets/").unwrap()..];
    for path in ["/sales/s?utm_source=mail", asset, "/buy.js", "/v1/sales/s"] {
        eventually(path, async || nginx.get(path).await.expect(200).header("x-cache") == "HIT").await;
    }

    let order = nginx.buy_patiently("s", "first").await.id();
    nginx.order("s", "first", &order).await.expect(200);
    nginx.order("s", "second", &order).await.refused(404, "order_not_found");
    assert_eq!(nginx.get("/v1/sales/s/orders").buyer("first").await["data"][0]["id"], order);
    assert_eq!(nginx.get("/v1/sales/s/orders").buyer("second").await["data"], json!([]));
    let large = merged(cart(&[("item", 1)]), json!({"metadata": {"note": "x".repeat(20_000)}}));
    nginx.purchase("s", "third", "key", large).await.refused(413, "too_large");
    fleet.audited("s").await;
}
