//! Unsafe secrets and incomplete JWKS settings fail the start.

use base64::{Engine, prelude::BASE64_STANDARD};
use doorbuster::sandbox::Port;

use crate::{cli::run, support::*};

/// Test stores and ephemeral ports, in case a start that should fail succeeds.
async fn create_settings() -> Settings {
    Stores::shared().await.settings().set("http.listen", "127.0.0.1:0").set("http.admin_listen", "127.0.0.1:0")
}

fn add_webhook(settings: Settings, port: &Port, secret: &str) -> Settings {
    let settings = settings.env("DOORBUSTER_WEBHOOKS__0__URL", format!("http://{}/", port.address()));
    settings.env("DOORBUSTER_WEBHOOKS__0__SECRET", secret)
}

fn create_webhook_secret(byte_count: usize) -> String {
    format!("whsec_{}", BASE64_STANDARD.encode(vec![7; byte_count]))
}

async fn assert_start_fails(settings: Settings, expected_error: &str) {
    let output = run(&settings, &["serve"]).await.failed(expected_error);
    assert!(!output.err.contains("0123456789"), "a secret is in the error: {}", output.err);
}

#[tokio::test]
async fn short_secret_fails() {
    for (name, min_bytes) in [("buyer_secret", 32), ("admin_key", 16), ("shop_key", 16), ("read_key", 16)] {
        let name = format!("auth.{name}");
        let short_secret = &"0123456789".repeat(4)[..min_bytes - 1];
        for value in [short_secret.to_owned(), json!(["x".repeat(32), short_secret]).to_string()] {
            let expected_error = format!("{name}: is shorter than {min_bytes} bytes");
            assert_start_fails(create_settings().await.set(&name, value), &expected_error).await;
        }
    }
}

#[tokio::test]
async fn short_webhook_secret_fails_a_worker() {
    let port = Port::claim().unwrap();
    let settings = add_webhook(create_settings().await, &port, &create_webhook_secret(23));
    run(&settings, &["serve", "--role", "worker"]).await.failed("webhooks[0].secret: decodes to fewer than 24 bytes");
}

#[tokio::test]
async fn minimum_lengths_start() {
    let port = Port::claim().unwrap();
    let fleet = Fleet::with(1, |settings| {
        let settings = settings.set("auth.buyer_secret", "b".repeat(32)).set("auth.admin_key", "a".repeat(16));
        add_webhook(settings, &port, &create_webhook_secret(24))
    })
    .await;
    fleet[0].admin_get("/sales").bearer(&"a".repeat(16)).await.expect(200);
}

#[tokio::test]
async fn reused_secret_fails() {
    for (secret, name) in [(BUYER_SECRET, "auth.buyer_secret"), (ADMIN_KEY, "auth.admin_key")] {
        let expected_error = format!("{name}: has the same value as auth.read_key");
        assert_start_fails(create_settings().await.set("auth.read_key", secret), &expected_error).await;
    }
    let secret = "0123456789abcdef".repeat(4);
    let port = Port::claim().unwrap();
    let settings =
        add_webhook(create_settings().await.set("auth.admin_key", &secret), &port, &format!("whsec_{secret}"));
    assert_start_fails(settings, "webhooks[0].secret: has the same value as auth.admin_key").await;
}

#[tokio::test]
async fn trailing_newline_fails() {
    let settings = create_settings().await.set("auth.admin_key", format!("{ADMIN_KEY}\n"));
    assert_start_fails(settings, "auth.admin_key: starts or ends with white space").await;
}

#[tokio::test]
async fn jwks_url_requires_issuer_and_audience() {
    let port = Port::claim().unwrap();
    for (present, missing) in [("auth.issuer", "auth.audience"), ("auth.audience", "auth.issuer")] {
        let settings =
            create_settings().await.set("auth.jwks_url", format!("http://{}/", port.address())).set(present, "shop");
        assert_start_fails(settings, &format!("{missing}: is not set")).await;
    }
}
