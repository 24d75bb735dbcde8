//! The `[auth]` settings, and the rules on secrets that `serve` enforces at startup.

use jsonwebtoken::Algorithm;
use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

use super::{
    Role, Secrets, Settings,
    check::{Checked, require, web_url},
    values::{list, optional},
};

/// RFC 7518 requires an HS256 key of at least the hash's size.
const MIN_BUYER_SECRET_BYTES: usize = 32;
const MIN_API_KEY_BYTES: usize = 16;
/// The minimum of Standard Webhooks, after base64 decoding.
const MIN_WEBHOOK_KEY_BYTES: usize = 24;
const PUBLIC_KEY_ALGORITHMS: &str = "RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384 or EdDSA";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Auth {
    pub buyer_secret: Secrets,
    #[serde(deserialize_with = "optional")]
    pub jwks_url: Option<Url>,
    #[serde(deserialize_with = "deserialize_algorithms")]
    pub algorithms: Vec<Algorithm>,
    #[serde(deserialize_with = "optional")]
    pub issuer: Option<String>,
    #[serde(deserialize_with = "optional")]
    pub audience: Option<String>,
    pub audience_claim: String,
    pub buyer_claim: String,
    pub admin_key: Secrets,
    pub shop_key: Secrets,
    pub read_key: Secrets,
}

fn deserialize_algorithms<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Algorithm>, D::Error> {
    let parse_algorithm = |name: String| match name.parse() {
        Ok(Algorithm::HS384 | Algorithm::HS512) | Err(_) => {
            Err(Error::custom(format!("{name:?} is not supported; use HS256, {PUBLIC_KEY_ALGORITHMS}")))
        }
        Ok(algorithm) => Ok(algorithm),
    };
    list(input)?.into_iter().map(parse_algorithm).collect()
}

impl Auth {
    /// Each setting that holds secrets: its name, its values and their minimum length in bytes.
    pub fn list_secrets(&self) -> [(&'static str, &Secrets, usize); 4] {
        [
            ("auth.buyer_secret", &self.buyer_secret, MIN_BUYER_SECRET_BYTES),
            ("auth.admin_key", &self.admin_key, MIN_API_KEY_BYTES),
            ("auth.shop_key", &self.shop_key, MIN_API_KEY_BYTES),
            ("auth.read_key", &self.read_key, MIN_API_KEY_BYTES),
        ]
    }

    pub(super) fn check(&self) -> Checked {
        web_url(self.jwks_url.as_ref(), "auth.jwks_url")?;
        require(!self.buyer_claim.is_empty(), "auth.buyer_claim", "must name a claim, such as sub")?;
        require(!self.audience_claim.is_empty(), "auth.audience_claim", "must name a claim, such as aud")?;
        require(
            self.audience_claim == "aud" || self.audience.is_some(),
            "auth.audience",
            "is not set, so the claim that auth.audience_claim names would not be checked",
        )?;
        let has_key = |algorithm: &Algorithm| match algorithm {
            Algorithm::HS256 => !self.buyer_secret.is_empty(),
            _ => self.jwks_url.is_some(),
        };
        require(
            self.algorithms.iter().any(has_key) || (self.buyer_secret.is_empty() && self.jwks_url.is_none()),
            "auth.algorithms",
            &format!("allows no token: auth.buyer_secret needs HS256, and auth.jwks_url needs {PUBLIC_KEY_ALGORITHMS}"),
        )
    }

    /// An identity provider signs the tokens of all its applications, and often of all its tenants, with one key set.
    fn check_jwks_scope(&self) -> Checked {
        let is_scoped = self.issuer.is_some() && self.audience.is_some();
        require(
            self.jwks_url.is_none() || is_scoped,
            if self.audience.is_none() { "auth.audience" } else { "auth.issuer" },
            "is not set; auth.jwks_url requires auth.issuer and auth.audience, to reject other applications' tokens",
        )
    }

    fn check_required_secrets(&self) -> Checked {
        require(
            !self.buyer_secret.is_empty() || self.jwks_url.is_some(),
            "auth.buyer_secret",
            "is not set; set DOORBUSTER_AUTH__BUYER_SECRET to the secret that signs buyers' tokens, or set auth.jwks_url",
        )?;
        require(
            !self.admin_key.is_empty(),
            "auth.admin_key",
            "is not set; set DOORBUSTER_AUTH__ADMIN_KEY to a long random text, such as `openssl rand -hex 32` prints",
        )
    }
}

impl Settings {
    /// Checks that the configured secrets are safe, and that `role` has those that it needs. Separate from loading, so
    /// that `doctor` can report a failure among its other findings.
    pub fn check_secrets(&self, role: Role) -> Checked {
        self.check_auth_secrets()?;
        self.check_webhook_secrets()?;
        self.auth.check_jwks_scope()?;
        if role.serves_api() { self.auth.check_required_secrets() } else { Ok(()) }
    }

    fn check_auth_secrets(&self) -> Checked {
        for (name, secrets, min_bytes) in self.auth.list_secrets() {
            for secret in secrets.expose() {
                require(
                    secret.len() >= min_bytes,
                    name,
                    &format!("is shorter than {min_bytes} bytes; generate one with `openssl rand -hex 32`"),
                )?;
                require(
                    secret.trim() == secret,
                    name,
                    "starts or ends with white space; `echo` appends a line break, `printf` does not",
                )?;
                self.check_not_reused(name, secret)?;
            }
        }
        Ok(())
    }

    fn check_webhook_secrets(&self) -> Checked {
        for (index, webhook) in self.webhooks.iter().enumerate() {
            let name = format!("webhooks[{index}].secret");
            require(
                webhook.keys().all(|key| key.len() >= MIN_WEBHOOK_KEY_BYTES),
                &name,
                &format!(
                    "decodes to fewer than {MIN_WEBHOOK_KEY_BYTES} bytes; generate one with `openssl rand -base64 32`"
                ),
            )?;
            webhook.secret.expose().try_for_each(|secret| self.check_not_reused(&name, secret))?;
        }
        Ok(())
    }

    /// The holder of a reused secret has both privileges: a read key would sign buyers' tokens, or edit sales.
    fn check_not_reused(&self, name: &str, secret: &str) -> Checked {
        let is_same = |other: &str| other.trim_start_matches("whsec_") == secret.trim_start_matches("whsec_");
        self.auth.list_secrets().into_iter().try_for_each(|(other_name, others, _)| {
            require(
                other_name == name || !others.expose().any(is_same),
                name,
                &format!("has the same value as {other_name}; use a separate secret for each"),
            )
        })
    }
}
