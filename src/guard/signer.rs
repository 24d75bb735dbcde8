//! Signs HS256 tokens as a shop would, for trying things out and for rehearsals.

use jsonwebtoken::{Algorithm, EncodingKey, Header};

use super::crypto::install_provider;
use crate::{
    config::Auth,
    model::{Buyer, Timestamp},
};

pub struct Signer {
    key: EncodingKey,
    /// The issuer and audience claims, where the settings require them.
    fixed: serde_json::Map<String, serde_json::Value>,
    buyer_claim: String,
}

impl Signer {
    /// `None` if there is no `auth.buyer_secret`.
    pub fn new(auth: &Auth) -> Option<Self> {
        install_provider();
        let key = EncodingKey::from_secret(auth.buyer_secret.expose().next()?.as_bytes()).ok()?;
        let claims = [("iss", &auth.issuer), (auth.audience_claim.as_str(), &auth.audience)].into_iter();
        let fixed = claims.filter_map(|(name, value)| Some((name.into(), value.clone()?.into()))).collect();
        Some(Self { key, fixed, buyer_claim: auth.buyer_claim.clone() })
    }

    pub fn sign(&self, buyer: &Buyer, expires_at: Timestamp) -> String {
        let mut claims = self.fixed.clone();
        claims.insert("exp".into(), (expires_at.ms() / 1000).into());
        claims.insert("name".into(), buyer.name.clone().into());
        claims.insert("email".into(), buyer.email.clone().into());
        claims.insert("address".into(), serde_json::json!(buyer.address));
        claims.insert(self.buyer_claim.clone(), buyer.id.as_str().into());
        claims.retain(|_, value| !value.is_null());
        jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &self.key)
            .expect("a JSON map always serializes, and HMAC signing cannot fail")
    }
}
