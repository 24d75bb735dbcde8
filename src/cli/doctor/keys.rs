//! Whether the secrets are there, hard to guess and kept apart. No finding shows one.

use super::Finding;
use crate::{
    config::{Auth, Role, Settings},
    guard,
};

pub async fn examine(settings: &Settings) -> Vec<Finding> {
    let auth = &settings.auth;
    let mut findings = find_unsplit_lists(auth);
    if let Err(error) = settings.check_secrets(Role::Api) {
        findings.push(Finding::error(
            "keys",
            error.to_string(),
            "correct the setting; `serve` does not start until then",
        ));
    }
    if findings.is_empty() {
        findings.push(Finding::ok("keys", "set, long enough, and each used for one purpose"));
    }
    if let Some(url) = &auth.jwks_url {
        findings.push(match guard::count_login_keys(url, &auth.algorithms).await {
            Ok(count) => Finding::ok("keys.jwks", format!("usable public keys: {count}")),
            Err(error) => Finding::error(
                "keys.jwks",
                format!("{error:#}"),
                "auth.jwks_url must answer with the login's key set, holding a key for one of auth.algorithms",
            ),
        });
    }
    findings
}

/// A generated secret may contain a comma, so this cannot be a startup error.
fn find_unsplit_lists(auth: &Auth) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, secrets, _) in auth.list_secrets() {
        if secrets.expose().any(|secret| secret.contains(',')) {
            let detail = format!("{name} holds a comma, and is read as one secret");
            findings.push(Finding::warning("keys", detail, r#"if you meant several, write ["new", "old"]"#));
        }
    }
    findings
}
