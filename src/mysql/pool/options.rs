//! The driver's options, built from the `mysql` settings.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use mysql_async::{Opts, OptsBuilder, SslOpts, UrlError};
use secrecy::ExposeSecret;
use url::Url;

use crate::config::{self, MysqlTls};

pub fn build_options(settings: &config::Mysql) -> anyhow::Result<Opts> {
    let (url, url_tls) = parse_url(settings.url.expose_secret())?;
    let tls = SslOpts::default().with_root_certs(settings.ca_file.iter().map(|file| file.clone().into()).collect());
    let tls = tls.with_disable_built_in_roots(settings.ca_file.is_some());
    // The stricter of the two applies, so that neither weakens the other.
    let tls = match (settings.tls, url_tls) {
        (MysqlTls::VerifyIdentity, _) | (_, MysqlTls::VerifyIdentity) => Some(tls),
        (MysqlTls::Disabled, _) if url.ssl_opts().is_some() => url.ssl_opts().cloned(),
        (MysqlTls::Required, _) | (_, MysqlTls::Required) => Some(tls.with_danger_accept_invalid_certs(true)),
        (MysqlTls::Disabled, MysqlTls::Disabled) => None,
    };
    let set_up = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', \
                  autocommit = 1, innodb_lock_wait_timeout = 2, lock_wait_timeout = 2, wait_timeout = 120, \
                  net_read_timeout = 2, net_write_timeout = 5, eq_range_index_dive_limit = 10; \
                  SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED";
    let builder = OptsBuilder::from_opts(url).prefer_socket(false).ssl_opts(tls).init(vec![set_up]);
    Ok(builder.tcp_keepalive(Some(Duration::from_secs(10))).into())
}

/// Separates the TLS mode, in other clients' spellings, from the driver's own parameters. No error contains a value.
fn parse_url(text: &str) -> anyhow::Result<(Opts, MysqlTls)> {
    const URL_FORMAT: &str = "mysql.url must look like mysql://user:password@host:port/database";
    let mut url = Url::parse(text).context(URL_FORMAT)?;
    let parameters: Vec<_> = url.query_pairs().into_owned().collect();
    // After an unencoded `?` in a password, the rest of the password would be reported as a parameter's name.
    let has_unencoded_at = [url.query(), url.fragment()].into_iter().flatten().any(|part| part.contains('@'));
    url.set_query(None);
    let mut tls = None;
    for (name, value) in parameters {
        if matches!(normalize_word(&name).as_str(), "sslmode" | "ssl" | "usessl" | "tls") {
            ensure!(tls.is_none(), "mysql.url has more than one TLS parameter; remove `{name}`");
            tls = Some(parse_tls_mode(&value).with_context(|| {
                format!("the parameter `{name}` in mysql.url must be DISABLED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
            })?);
        } else {
            url.query_pairs_mut().append_pair(&name, &value);
        }
    }
    match Opts::from_url(url.as_str()) {
        Ok(options) if options.db_name().is_some_and(|name| !name.is_empty()) => {
            Ok((options, tls.unwrap_or(MysqlTls::Disabled)))
        }
        _ if has_unencoded_at => bail!("{URL_FORMAT}; percent-encode any / ? # or @ in the password"),
        Err(UrlError::UnknownParameter { param }) => {
            bail!("mysql.url has the unknown parameter `{param}`; remove it (for TLS, see mysql.tls and mysql.ca_file)")
        }
        Err(UrlError::InvalidParamValue { param, .. }) => {
            bail!("the parameter `{param}` in mysql.url has an invalid value")
        }
        _ => bail!(URL_FORMAT),
    }
}

/// `VERIFY_CA` also checks the host name, because the driver cannot skip that. It has no fallback for `PREFERRED`.
fn parse_tls_mode(value: &str) -> Option<MysqlTls> {
    match normalize_word(value).as_str() {
        "disabled" | "disable" | "false" => Some(MysqlTls::Disabled),
        "required" | "require" | "skipverify" => Some(MysqlTls::Required),
        "verifyca" | "verifyidentity" | "verifyfull" | "true" => Some(MysqlTls::VerifyIdentity),
        _ => None,
    }
}

fn normalize_word(word: &str) -> String {
    word.to_ascii_lowercase().replace(['-', '_'], "")
}
