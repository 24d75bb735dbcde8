//! Runs the files of tests/browser in headless Chromium, each against two replicas of its own.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use doorbuster::sandbox::{Port, Process, Scratch};

use crate::support::*;

const NEEDS: &str = "the browser tests need node, chromium (or CHROMIUM=path) and `npm ci --prefix tests/browser`";

async fn run(files: &[&str]) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/browser");
    let chromium = which::which(std::env::var_os("CHROMIUM").unwrap_or("chromium".into())).expect(NEEDS);
    assert!(directory.join("node_modules").exists(), "{NEEDS}");

    let shop_port = Port::claim().unwrap();
    let shop = format!("http://{}", shop_port.address());
    let secret = format!("whsec_{}", "c2hvcCBz".repeat(4));
    let webhook = format!("[[webhooks]]\nname = 'shop'\nurl = '{shop}/hook'\nsecret = '{secret}'");
    let fleet = Fleet::with(2, |settings| settings.set("http.cors_origins", &shop).file(&webhook)).await;
    let description = json!({
        "chromium": chromium,
        "url": fleet[0].url,
        "adminUrl": fleet[0].admin_url,
        "otherUrl": fleet[1].url,
        "shopUrl": shop,
        "adminKey": ADMIN_KEY,
        "readKey": READ_KEY,
        "buyerSecret": BUYER_SECRET,
    });

    let mut command = Command::new("node");
    command.args(["--test", "--test-reporter=spec"]).args(files);
    command.current_dir(directory).env("FLEET", description.to_string());
    let scratch = Scratch::new().unwrap();
    let node = Process::spawn(command, scratch.path().join("node.log")).expect(NEEDS);
    let status = node.wait(Duration::from_secs(600)).await;
    let log = node.log();
    let (all, failed) = log.split_once("failing tests:").unwrap_or((&log, ""));
    println!("{all}");
    assert!(status.unwrap().success(), "{}", failed.trim());
}

#[tokio::test]
#[ignore = "needs node and chromium"]
async fn buyers_get_through_the_storefront() {
    run(&["storefront.test.js", "format.test.js"]).await;
}

#[tokio::test]
#[ignore = "needs node and chromium"]
async fn a_page_of_the_shop_buys_with_the_module() {
    run(&["module.test.js"]).await;
}

#[tokio::test]
#[ignore = "needs node and chromium"]
async fn operators_run_a_sale_from_the_console() {
    run(&["console.test.js"]).await;
}

#[tokio::test]
#[ignore = "needs node and chromium"]
async fn pages_follow_price_and_sale_options() {
    run(&["price.test.js"]).await;
}
