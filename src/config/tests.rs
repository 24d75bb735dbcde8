use std::time::Duration;

use super::*;

fn load(toml: &str, variables: &[(&str, &str)]) -> Result<Settings, SettingsError> {
    let variables: Vec<_> = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Settings::from_layers(toml, &variables)
}

fn exposed(secrets: &Secrets) -> Vec<&str> {
    secrets.expose().collect()
}

#[test]
fn the_defaults_load_but_cannot_serve_without_secrets() {
    let settings = load("", &[]).unwrap();
    assert_eq!(settings.orders.wait, Duration::from_secs(2));
    assert!(settings.http.workers >= 1);
    assert!(settings.http.admin_listen.ip().is_loopback());
    assert!(settings.check_secrets(Role::Api).unwrap_err().to_string().contains("auth.buyer_secret"));
    let half = load("", &[("DOORBUSTER_AUTH__BUYER_SECRET", &"s".repeat(32))]).unwrap();
    assert!(half.check_secrets(Role::All).unwrap_err().to_string().contains("auth.admin_key"));
    settings.check_secrets(Role::Worker).unwrap();
}

#[test]
fn variables_override_the_file_which_overrides_the_defaults() {
    let file = "[http]\r\ndrain_ms = 1\r\nworkers = 3\r\nlisten = '127.0.0.1:0'\r\nadmin_listen = '127.0.0.1:0'";
    let settings = load(file, &[("DOORBUSTER_HTTP__DRAIN_MS", "2")]).unwrap();
    assert_eq!((settings.http.drain, settings.http.workers), (Duration::from_millis(2), 3));
    assert_eq!(settings.cache.channel, "cleanNoStockCache");
}

#[test]
fn a_secret_stays_exactly_as_written() {
    for secret in ["007", "1e5", "true", "a,b", "[open", "12345678901234567890123456789012"] {
        let settings = load("", &[("DOORBUSTER_AUTH__ADMIN_KEY", secret)]).unwrap();
        assert_eq!(exposed(&settings.auth.admin_key), [secret]);
    }
}

#[test]
fn lists_come_from_files_and_variables() {
    let variables = [
        ("DOORBUSTER_AUTH__SHOP_KEY", r#"["new", "old"]"#),
        ("DOORBUSTER_HTTP__TRUSTED_PROXIES", "10.1.0.0/16, 192.0.2.7"),
        ("DOORBUSTER_WEBHOOKS__0__SECRET", "whsec_aaaa"),
        ("DOORBUSTER_WEBHOOKS__1__URL", "https://b.example/"),
        ("DOORBUSTER_WEBHOOKS__1__SECRET", "whsec_bbbb"),
    ];
    let settings = load("auth.admin_key = ['a', 'b']\n[[webhooks]]\nurl = 'https://a.example/'", &variables).unwrap();
    assert_eq!(exposed(&settings.auth.admin_key), ["a", "b"]);
    assert_eq!(exposed(&settings.auth.shop_key), ["new", "old"]);
    assert_eq!(settings.http.trusted_proxies[1].to_string(), "192.0.2.7/32");
    let webhooks: Vec<_> = settings.webhooks.iter().map(|hook| (hook.url.as_str(), exposed(&hook.secret))).collect();
    assert_eq!(webhooks, [("https://a.example/", vec!["whsec_aaaa"]), ("https://b.example/", vec!["whsec_bbbb"])]);
    assert!(load("", &[("DOORBUSTER_HTTP__TRUSTED_PROXIES", "")]).unwrap().http.trusted_proxies.is_empty());
}

#[test]
fn variables_without_a_section_are_not_settings() {
    let names = ["DOORBUSTER_URL", "DOORBUSTER_KEY", "DOORBUSTER_PORT_8080_TCP", "DOORBUSTER_HTTP", "OTHER__KEY"];
    load("", &names.map(|name| (name, "x"))).unwrap();
}

#[test]
fn switches_take_booleans_and_names() {
    let tls = |toml| load(toml, &[]).unwrap().mysql.tls;
    assert_eq!(tls("mysql.tls = true"), MysqlTls::VerifyIdentity);
    assert_eq!(tls("mysql.tls = false"), MysqlTls::Disabled);
    assert_eq!(tls("mysql.tls = 'REQUIRED'"), MysqlTls::Required);
    assert_eq!(load("", &[("DOORBUSTER_SYNC__BINLOG", "off")]).unwrap().sync.binlog, BinlogMode::Off);
}

#[test]
fn a_mistake_is_named() {
    for (toml, named) in [
        ("htp.listen = 'x'", "htp"),
        ("http.drain = 5", "http.drain"),
        ("http.drain_ms = -1", "http.drain_ms"),
        ("http.listen = '8080'", "http.listen"),
        ("http.cors_origins = ['https://shop.example/']", "http.cors_origins"),
        ("http.trusted_proxies = ['10.0.0.0/33']", "http.trusted_proxies"),
        ("cache.refresh_ms = 0", "cache.refresh_ms"),
        ("redis.prefix = '{a}'", "redis.prefix"),
        ("mysql.tls = 'preferred'", "mysql.tls"),
        ("mysql.ca_file = 'Cargo.toml'", "mysql.tls"),
        ("auth.algorithms = ['none']", "auth.algorithms"),
        ("auth = { buyer_secret = 's', algorithms = ['RS256'] }", "auth.algorithms"),
        ("auth.algorithms = ['HS512']", "auth.algorithms"),
        ("auth.audience_claim = ''", "auth.audience_claim"),
        ("auth.audience_claim = 'azp'", "setting auth.audience:"),
        ("auth.admin_key = ['']", "auth.admin_key"),
        ("[[webhooks]]\nurl = 'https://a.example'", "secret"),
    ] {
        let error = load(toml, &[]).unwrap_err().to_string();
        assert!(error.contains(named), "{toml}: {error}");
    }
    for (variable, named) in
        [("DOORBUSTER_ORDERS__WAIT_MS", "orders.wait_ms"), ("DOORBUSTER_HTTP__LISTN", "http.listn")]
    {
        let error = load("", &[(variable, "soon")]).unwrap_err().to_string();
        assert!(error.contains(variable) && error.contains(named), "{error}");
    }
}

#[test]
fn neither_errors_nor_debug_output_show_a_secret() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "[auth]\nadmin_key = \"hunter2").unwrap();
    let unclosed = Settings::load(Some(file.path())).unwrap_err().to_string();
    assert!(unclosed.contains("line 2"), "{unclosed}");
    for shown in [
        unclosed,
        load("mysql.url = 'postgres://me:hunter2@db/shop'", &[]).unwrap_err().to_string(),
        load("[[webhooks]]\nurl = 'shop.example/hook?token=hunter2'", &[]).unwrap_err().to_string(),
        load("", &[("DOORBUSTER_AUTH__ADMIN_KEY", "[hunter2]")]).unwrap_err().to_string(),
        format!("{:?}", load("auth.read_key = 'hunter2'\nredis.url = 'redis://:hunter2@r'", &[]).unwrap()),
    ] {
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}
