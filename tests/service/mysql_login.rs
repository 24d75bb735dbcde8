//! MySQL's authentication plugins, the parameters of `mysql.url`, and certificates that the driver cannot parse.

use doorbuster::sandbox::{Mysql, MysqlOptions};

use crate::support::*;

async fn start_stores(options: MysqlOptions) -> Stores {
    Stores::on(Stores::shared_redis().await, Mysql::start_with(servers(), options).await.unwrap()).await
}

/// Creates the account `shop`, whose password `authentication` must set to `s3cret`, and returns its URL.
async fn create_account(stores: &Stores, authentication: &str) -> String {
    stores.sql(&format!("CREATE USER shop {authentication}; GRANT ALL ON {}.* TO shop", stores.database)).await;
    format!("mysql://shop:s3cret@127.0.0.1:{}/{}", stores.mysql.port(), stores.database)
}

async fn assert_start_fails(settings: &Settings, expected_cause: &str) {
    let node = Node::spawn(settings);
    assert_eq!(node.process().wait(PATIENCE).await.unwrap().code(), Some(1));
    let log = node.log();
    assert!(log.contains(expected_cause) && !log.contains("s3cret") && !log.contains("panicked"), "{log}");
}

fn is_mariadb() -> bool {
    servers().mysql.name == "MariaDB"
}

/// `ed25519` exists only in MariaDB, and `caching_sha2_password` only in MySQL.
#[tokio::test]
async fn ed25519_or_caching_sha2_logs_in() {
    let stores = start_stores(MysqlOptions::default()).await;
    let authentication = if is_mariadb() {
        stores.sql("INSTALL SONAME 'auth_ed25519'").await;
        "IDENTIFIED VIA ed25519 USING PASSWORD('s3cret')"
    } else {
        "IDENTIFIED WITH caching_sha2_password BY 's3cret'"
    };
    let url = create_account(&stores, authentication).await;

    let fleet = Fleet::on(stores, 1, |settings| settings.set("mysql.url", url)).await;

    fleet.open_sale("s", sale(1)).await;
    fleet[0].buy("s", "buyer").await.expect(201);
}

#[tokio::test]
async fn an_unsupported_plugin_is_named() {
    let stores = start_stores(MysqlOptions::default()).await;
    let (plugin, authentication) = if is_mariadb() {
        stores.sql("SET GLOBAL secure_auth = 0").await;
        ("mysql_old_password", "IDENTIFIED VIA mysql_old_password USING PASSWORD('s3cret')")
    } else {
        ("sha256_password", "IDENTIFIED WITH sha256_password BY 's3cret'")
    };
    let settings = stores.settings().set("mysql.url", create_account(&stores, authentication).await);

    assert_start_fails(&settings, &format!("unsupported authentication plugin {plugin}")).await;
}

#[tokio::test]
async fn the_url_selects_the_tls_mode() {
    let certificates = Certificates::new("127.0.0.1");
    let stores = start_stores(MysqlOptions { tls: Some(certificates.tls.clone()), ..Default::default() }).await;
    let url = create_account(&stores, "IDENTIFIED BY 's3cret' REQUIRE SSL").await;
    let build_settings = |query: &str| stores.settings().set("mysql.url", format!("{url}?{query}"));

    for query in ["ssl-mode=REQUIRED", "sslMode=required&tcp_nodelay=true", "sslmode=require", "tls=skip-verify"] {
        Node::start(&build_settings(query)).await.admin_get("/sales").await.expect(200);
    }
    assert_start_fails(&build_settings("ssl-mode=DISABLED"), "Access denied").await;
    for settings in [
        build_settings("ssl-mode=VERIFY_CA"),
        build_settings("ssl-mode=VERIFY_IDENTITY").set("mysql.tls", "required"),
        build_settings("ssl-mode=REQUIRED").set("mysql.tls", true),
    ] {
        Node::spawn(&settings).logs("invalid peer certificate").await;
    }
}

#[tokio::test]
async fn a_bad_url_parameter_is_named() {
    let stores = Stores::shared().await;
    for (url, expected_cause) in [
        ("shop:s3cret@127.0.0.1:PORT/shop?password=s3cret", "unknown parameter `password`"),
        ("shop:s3cret@127.0.0.1:PORT/shop?ssl-mode=PREFERRED", "`ssl-mode` in mysql.url must be"),
        ("shop:s3cret@127.0.0.1:PORT/shop?tcp_nodelay=s3cret", "`tcp_nodelay` in mysql.url has an invalid value"),
        ("127.0.0.1:PORT/a?s3cret@127.0.0.1/shop", "percent-encode"),
    ] {
        let url = format!("mysql://{}", url.replace("PORT", &stores.mysql.port().to_string()));
        assert_start_fails(&stores.settings().set("mysql.url", url), expected_cause).await;
    }
}

#[tokio::test]
async fn a_v1_certificate_is_named() {
    let certificates = Certificates::generate_v1();
    let stores = start_stores(MysqlOptions { tls: Some(certificates.tls.clone()), ..Default::default() }).await;

    for mode in ["required", "verify_identity"] {
        assert_start_fails(&stores.settings().set("mysql.tls", mode), "certificate is X.509 v1").await;
    }
}
