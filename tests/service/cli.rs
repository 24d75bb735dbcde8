//! The operator's commands, run as processes against real replicas.

use std::{path::Path, process::Stdio};

use doorbuster::sandbox::{Port, Scratch};

use crate::support::*;

const SALE_FILE: &str = r#"id = "spring"
name = "Crème brûlée"
currency = "eur"
starts_at = 2020-03-01T10:00:00+01:00
ends_at = "2090-03-01 12:00Z"

[[items]]
id = "item"
name = "Red, 42"
price = 12900
stock = 3
"#;

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn failed(self, naming: &str) -> Self {
        assert!(self.code == Some(1) && self.err.contains(naming), "expected a failure naming {naming:?}: {self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

pub fn command(settings: &Settings, arguments: &[&str]) -> tokio::process::Command {
    let mut command = tokio::process::Command::from(settings.command(BINARY));
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

pub async fn finish(child: tokio::process::Child) -> Ran {
    let output = tokio::time::timeout(3 * PATIENCE, child.wait_with_output()).await.expect("it hangs").unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { code: output.status.code(), out, err }
}

pub async fn run(settings: &Settings, arguments: &[&str]) -> Ran {
    finish(command(settings, arguments).spawn().unwrap()).await
}

/// The fleet's settings, and the variables that lead to its admin port.
pub fn operator(fleet: &Fleet) -> Settings {
    fleet.settings.clone().env("DOORBUSTER_URL", &fleet[0].admin_url).env("DOORBUSTER_KEY", ADMIN_KEY)
}

fn write(folder: &Path, name: &str, text: &str) -> String {
    std::fs::write(folder.join(name), text).unwrap();
    folder.join(name).to_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_sale_file_is_applied_with_its_changes_shown_and_never_undoes_a_restock() {
    let (fleet, scratch) = (Fleet::start(1).await, Scratch::new().unwrap());
    let shell = operator(&fleet);
    let file = write(scratch.path(), "sale.toml", &SALE_FILE.replace('\n', "\r\n"));

    let dry = run(&shell, &["sale", "apply", &file, "--dry-run"]).await.succeeded();
    assert!(dry.out.contains("+ items[item].price: 12900") && dry.out.contains("Would create spring."), "{dry:?}");
    fleet[0].admin_get("/sales/spring").await.refused(404, "sale_not_found");

    run(&shell, &["sale", "apply", &file]).await.succeeded();
    let stored = fleet[0].admin_get("/sales/spring").await.expect(200);
    assert_eq!([&stored["name"], &stored["starts_at"]], ["Crème brûlée", "2020-03-01T09:00:00.000Z"]);
    fleet[0].buy_patiently("spring", "ann").await.expect(201);
    for _ in 0..2 {
        run(&shell, &["sale", "restock", "spring", "item", "5", "--idempotency-key", "truck"]).await.succeeded();
    }
    assert_eq!(run(&shell, &["sale", "apply", &file, "--json"]).await.succeeded().json()["action"], "none");

    let dearer = write(scratch.path(), "sale.toml", &SALE_FILE.replace("12900", "13900"));
    let changed = run(&shell, &["--json", "sale", "apply", &dearer]).await.succeeded().json();
    assert_eq!(changed["changes"], json!([{"field": "items[item].price", "from": 12900, "to": 13900}]));
    let more = write(scratch.path(), "sale.toml", &SALE_FILE.replace("stock = 3", "stock = 30"));
    run(&shell, &["sale", "apply", &more]).await.failed("doorbuster sale restock");

    let shown = run(&shell, &["sale", "show", "spring", "--json"]).await.succeeded();
    assert_eq!([&shown.json()["items"][0]["price"], &shown.json()["stock"]["items"][0]["total"]], [13900, 8]);
    let saved = write(scratch.path(), "saved.json", &shown.out);
    assert!(run(&shell, &["sale", "apply", &saved]).await.succeeded().out.contains("already as the file says"));
    fleet.close("spring").await;
}

#[tokio::test]
async fn a_sale_is_listed_paused_cut_and_deleted() {
    let fleet = Fleet::start(1).await;
    let shell = operator(&fleet);
    fleet.open_sale("s", sale(5)).await;
    fleet.open_sale("unused", sale(5)).await;
    fleet[0].buy_patiently("s", "ann").await.expect(201);

    assert_eq!(run(&shell, &["sale", "pause", "s"]).await.succeeded().out, "s is paused.\n");
    fleet[0].buy("s", "bob").await.refused(409, "paused");
    let listed = run(&shell, &["sale", "list"]).await.succeeded().out;
    assert!(listed.lines().any(|line| line.split_whitespace().take(2).eq(["s", "paused"])), "{listed}");
    assert_eq!(run(&shell, &["sale", "resume", "s", "--json"]).await.succeeded().json()["state"], "open");

    run(&shell, &["sale", "restock", "s", "item", "-5"]).await.failed("below_ordered");
    run(&shell, &["sale", "restock", "s", "item", "-2", "--reason", "damaged"]).await.succeeded();
    let shown = run(&shell, &["sale", "show", "s"]).await.succeeded().out;
    assert!(shown.lines().any(|line| line.split_whitespace().eq(["item", "3", "2", "0", "1", "0"])), "{shown}");

    run(&shell, &["sale", "delete", "s"]).await.failed("sale_has_orders");
    run(&shell, &["sale", "delete", "unused"]).await.succeeded();
    assert_eq!(run(&shell, &["sale", "list", "--json"]).await.succeeded().json().as_array().unwrap().len(), 1);
    fleet.close("s").await;
}

#[tokio::test]
async fn an_export_holds_every_order_and_a_failed_one_leaves_the_old_file() {
    let (fleet, scratch) = (Fleet::start(1).await, Scratch::new().unwrap());
    let shell = operator(&fleet);
    fleet.open_sale("s", sale(1001)).await;
    let paid = fleet[0].buy_patiently("s", "zoë").await.id();
    fleet[0].pay("s", &paid, "p-1").await.expect(200);
    fleet.winners("s", 0..1000).await;
    fleet.audited("s").await;

    let lines = run(&shell, &["orders", "export", "s", "--json"]).await.succeeded().out;
    let ids = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["id"].to_string());
    assert_eq!(ids.collect::<std::collections::HashSet<_>>().len(), 1001);

    let file = write(scratch.path(), "paid.csv", "yesterday's");
    run(&shell, &["orders", "export", "misspelt", "-o", &file]).await.failed("sale_not_found");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "yesterday's");
    run(&shell, &["orders", "export", "s", "--status", "paid", "-o", &file]).await.succeeded();
    let csv = std::fs::read_to_string(&file).unwrap();
    assert!(csv.lines().count() == 2 && csv.contains(&paid) && csv.contains("zoë"), "{csv}");
}

#[tokio::test]
async fn a_buyer_with_a_token_from_the_command_line_buys_until_blocked() {
    let fleet = Fleet::with(1, |settings| settings.set("auth.audience", "drops").set("auth.buyer_claim", "uid")).await;
    let (shell, buyer) = (operator(&fleet), "team/zoë?#%41");
    fleet.open_sale("s", sale(5)).await;
    let token = run(&shell, &["token", buyer, "--name", "Zoë"]).await.succeeded().out;
    let buy = || fleet[0].post("/v1/sales/s/orders").bearer(token.trim()).key("k").json(cart(&[("item", 1)]));
    let order = eventually_some("an order", async || Some(buy().await).filter(|reply| reply.status != 503)).await;
    assert_eq!([&order["buyer"], &order["name"]], [buyer, "Zoë"]);

    run(&shell, &["block", "buyer", buyer, "--reason", "resells"]).await.succeeded();
    run(&shell, &["block", "address", "203.0.113.9/24"]).await.succeeded();
    eventually("the block", async || buy().await.code() == "blocked").await;
    let listed = run(&shell, &["block", "list", "--json"]).await.succeeded().json();
    assert_eq!([&listed[0]["value"], &listed[1]["value"], &listed[1]["reason"]], ["203.0.113.0/24", buyer, "resells"]);
    run(&shell, &["block", "buyer", buyer, "--remove"]).await.succeeded();
    eventually("the block to be lifted", async || buy().await.status == 200).await;
    run(&shell, &["block", "address", "somewhere"]).await.failed("must be an address");
    fleet.audited("s").await;
}

#[tokio::test]
async fn the_audit_fails_once_the_rows_disagree_with_the_counts() {
    let fleet = Fleet::start(1).await;
    let shell = operator(&fleet).env("DOORBUSTER_KEY", READ_KEY);
    fleet.open_sale("s", sale(5)).await;
    fleet[0].buy_patiently("s", "ann").await.expect(201);
    fleet.audited("s").await;
    assert!(run(&shell, &["audit", "s"]).await.succeeded().out.ends_with("The audit holds.\n"));
    fleet.stores.sql("DELETE FROM orders").await;
    assert_eq!(run(&shell, &["audit", "s", "--json"]).await.failed("the audit failed").json()["ok"], false);
}

#[tokio::test]
async fn a_wrong_key_port_or_file_is_named() {
    let (fleet, scratch, unused) = (Fleet::start(1).await, Scratch::new().unwrap(), Port::claim().unwrap());
    let shell = operator(&fleet);
    let nobody = format!("http://{}", unused.address());
    run(&Settings::new().env("DOORBUSTER_URL", &nobody), &["sale", "list"]).await.failed("DOORBUSTER_KEY");
    let refused = run(&shell, &["sale", "list", "--key", "hunter2"]).await.failed("auth.admin_key");
    assert!(!refused.err.contains("hunter2"));
    run(&shell, &["sale", "list", "--url", &fleet[0].url]).await.failed("must be the admin port");
    run(&shell, &["sale", "list", "--url", "drop.example"]).await.failed("is not a URL");
    run(&shell, &["sale", "restock", "s", "item", "1", "--url", &nobody]).await.failed("--idempotency-key");
    let file = write(scratch.path(), "sale.toml", &SALE_FILE.replace("12900", "12.90"));
    run(&shell, &["sale", "apply", &file]).await.failed("sale.toml: items[0].price");
    assert!(!run(&shell, &["--help"]).await.succeeded().out.contains(ADMIN_KEY));
}

#[tokio::test]
async fn serve_does_not_start_without_secrets_or_with_a_misspelt_setting() {
    let settings = Stores::shared().await.settings();
    let settings = settings.set("http.listen", "127.0.0.1:0").set("http.admin_listen", "127.0.0.1:0");
    run(&settings.clone().unset("auth.admin_key"), &["serve"]).await.failed("auth.admin_key");
    run(&settings.clone().set("orders.wait", 5), &["serve"]).await.failed("DOORBUSTER_ORDERS__WAIT");
    run(&settings, &["serve", "--config", "missing.toml"]).await.failed("missing.toml");
}
