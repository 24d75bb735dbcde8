//! Buyers' tokens: JWTs that the shop signs. One is read once, cheaply, and its signature is checked only when the
//! request has got past the sold-out cache. `jsonwebtoken::decode` is not used: it would parse the payload twice more.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use jsonwebtoken::{Algorithm, signature::Verifier};
use serde::Deserialize;

use super::{
    bearer,
    claims::{Claims, Text},
    crypto::{Hs256Key, install_provider},
    jwks::{Jwks, KeyError},
    public_key::Accepted,
};
use crate::{
    config::Auth,
    model::{Buyer, BuyerId, Code, Problem, Timestamp},
};

/// `{"alg":"HS256","typ":"JWT"}` in both member orders. Most libraries write one of these, which need no parsing.
const HS256_HEADERS: [&[u8]; 2] = [b"eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9", b"eyJ0eXAiOiJKV1QiLCJhbGciOiJIUzI1NiJ9"];
const MAX_TOKEN_BYTES: usize = 16 << 10;

pub struct Tokens {
    /// Prepared once: `jsonwebtoken::crypto::verify` would repeat the HMAC key setup for every token.
    secrets: Vec<Hs256Key>,
    provider: Option<(Jwks, Accepted)>,
    algorithms: Vec<Algorithm>,
    issuer: Option<String>,
    audience: Option<String>,
    audience_claim: String,
    buyer_claim: String,
}

/// A token whose claims have been read, but whose signature has not been checked.
pub struct Unverified<'a> {
    text: &'a [u8],
    /// Where the header and the payload end.
    dots: [usize; 2],
    claims: Claims,
    buyer: BuyerId,
}

/// A token that has passed every check except that of its signature.
pub struct Prevalidated<'a> {
    token: Unverified<'a>,
    algorithm: Algorithm,
    key_id: Option<String>,
}

impl Prevalidated<'_> {
    /// Anyone can claim any id: no response may depend on it until the signature is verified.
    pub fn buyer(&self) -> &BuyerId {
        &self.token.buyer
    }
}

#[derive(Deserialize)]
struct Header<'a> {
    #[serde(borrow)]
    alg: Text<'a>,
    #[serde(borrow)]
    kid: Option<Text<'a>>,
    crit: Option<serde::de::IgnoredAny>,
}

impl Tokens {
    pub fn new(auth: &Auth) -> anyhow::Result<Self> {
        install_provider();
        Ok(Self {
            secrets: auth.buyer_secret.expose().map(|secret| Hs256Key::new(secret.as_bytes())).collect(),
            provider: auth.jwks_url.clone().map(Jwks::new).transpose()?.map(|jwks| (jwks, Accepted::new())),
            algorithms: auth.algorithms.clone(),
            issuer: auth.issuer.clone(),
            audience: auth.audience.clone(),
            audience_claim: auth.audience_claim.clone(),
            buyer_claim: auth.buyer_claim.clone(),
        })
    }

    /// Reads the buyer that an `Authorization` header claims.
    pub fn peek<'a>(&self, authorization: Option<&'a [u8]>) -> Result<Unverified<'a>, Problem> {
        let text = bearer(authorization).ok_or_else(|| refused("send the buyer's token as Authorization: Bearer"))?;
        if text.len() > MAX_TOKEN_BYTES {
            return Err(refused("the token is over 16 KiB"));
        }
        let is_dot = |&byte: &u8| byte == b'.';
        let dots = match (text.iter().position(is_dot), text.iter().rposition(is_dot)) {
            (Some(first), Some(last)) if first < last => [first, last],
            _ => return Err(malformed()),
        };
        let payload = BASE64.decode(&text[dots[0] + 1..dots[1]]).map_err(|_| malformed())?;
        let claims = Claims::parse(payload, &self.buyer_claim, &self.audience_claim).ok_or_else(malformed)?;
        let buyer = claims.buyer_id().ok_or_else(|| {
            let detail = format!("the token's {} claim must be 1 to 255 bytes, or an integer", self.buyer_claim);
            Problem::new(Code::Unauthenticated, detail)
        })?;
        Ok(Unverified { text, dots, claims, buyer })
    }

    /// Runs the checks that are cheap enough to precede the sold-out cache: the algorithm, the claims, and that the
    /// key exists. It waits only if the token names a public key that is not cached.
    pub async fn prevalidate<'a>(&self, token: Unverified<'a>, now: Timestamp) -> Result<Prevalidated<'a>, Problem> {
        let (algorithm, key_id) = read_header(&token.text[..token.dots[0]])?;
        let jwks = match &self.provider {
            _ if !self.algorithms.contains(&algorithm) => return Err(unaccepted_algorithm()),
            _ if algorithm == Algorithm::HS256 => None,
            Some((jwks, _)) => Some(jwks),
            None => return Err(refused("the token's alg requires auth.jwks_url")),
        };
        self.check_claims(&token.claims, now)?;
        if let Some(jwks) = jwks.filter(|jwks| !jwks.has_key(algorithm, key_id.as_deref())) {
            // Boxed to keep the HTTP client's state out of every purchase's future.
            Box::pin(jwks.fetch_key(algorithm, key_id.as_deref())).await.map_err(describe_key_error)?;
        }
        Ok(Prevalidated { token, algorithm, key_id })
    }

    pub fn verify_signature(&self, Prevalidated { token, algorithm, key_id }: Prevalidated) -> Result<Buyer, Problem> {
        let is_valid = match &self.provider {
            Some((jwks, cache)) if algorithm != Algorithm::HS256 => {
                jwks.any_key(algorithm, key_id.as_deref(), |key| cache.check(key, algorithm, token.text))
            }
            _ => self.verify_hmac(&token),
        };
        if is_valid { Ok(token.claims.into_buyer(token.buyer)) } else { Err(refused("the token's signature is wrong")) }
    }

    /// Runs every check.
    pub async fn verify(&self, token: Unverified<'_>, now: Timestamp) -> Result<Buyer, Problem> {
        self.verify_signature(self.prevalidate(token, now).await?)
    }

    /// Keeps the shop's public keys fresh. It never ends; drop it to stop.
    pub async fn follow_keys(&self) {
        let Some((jwks, _)) = &self.provider else { return std::future::pending().await };
        loop {
            tokio::time::sleep(jwks.refresh().await).await;
        }
    }

    fn check_claims(&self, claims: &Claims, now: Timestamp) -> Result<(), Problem> {
        claims.check_time(now).map_err(refused)?;
        if self.issuer.as_ref().is_some_and(|issuer| !claims.is_from(issuer)) {
            return Err(refused("the token is from another issuer (iss)"));
        }
        if self.audience.as_ref().is_some_and(|audience| !claims.is_for(audience)) {
            let detail = format!("the token is for another audience ({})", self.audience_claim);
            return Err(Problem::new(Code::Unauthenticated, detail));
        }
        Ok(())
    }

    fn verify_hmac(&self, token: &Unverified) -> bool {
        let message = &token.text[..token.dots[1]];
        let signature = BASE64.decode(&token.text[token.dots[1] + 1..]);
        signature.is_ok_and(|signature| self.secrets.iter().any(|key| key.verify(message, &signature).is_ok()))
    }
}

fn describe_key_error(error: KeyError) -> Problem {
    match error {
        KeyError::NotPublished => refused("the shop publishes no key for the token's kid and alg"),
        KeyError::Unknown => {
            Problem::new(Code::Unavailable, "the key for the token's kid cannot be fetched now; retry the request")
        }
    }
}

fn read_header(encoded: &[u8]) -> Result<(Algorithm, Option<String>), Problem> {
    if HS256_HEADERS.contains(&encoded) {
        return Ok((Algorithm::HS256, None));
    }
    let json = BASE64.decode(encoded).map_err(|_| malformed())?;
    let header: Header = serde_json::from_slice(&json).map_err(|_| malformed())?;
    if header.crit.is_some() {
        return Err(refused("the token's header asks for an extension (crit)"));
    }
    let algorithm = header.alg.0.parse().map_err(|_| unaccepted_algorithm())?;
    Ok((algorithm, header.kid.map(|id| id.0.into_owned())))
}

fn refused(cause: &'static str) -> Problem {
    Problem::new(Code::Unauthenticated, cause)
}

fn malformed() -> Problem {
    refused("the token is not a JWT")
}

fn unaccepted_algorithm() -> Problem {
    refused("the token's alg is not in auth.algorithms")
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::{config::Settings, guard::Signer};

    #[test]
    fn a_signed_token_verifies_without_waiting_until_it_expires_and_no_changed_byte_does() {
        let toml = "[auth]\nbuyer_secret = ['new', 'old']\nissuer = 'shop'\naudience = 'drop'\naudience_claim = 'azp'\nbuyer_claim = 'uid'";
        let auth = Settings::from_layers(toml, &[]).unwrap().auth;
        let tokens = Tokens::new(&auth).unwrap();
        let verify = |header: &[u8], ms| {
            tokens.verify(tokens.peek(Some(header))?, Timestamp::from_ms(ms)).now_or_never().unwrap()
        };
        let buyer = Buyer {
            id: "zoë \"17\"".parse().unwrap(),
            name: Some("Zoë".into()),
            email: None,
            address: serde_json::from_str(r#"{"country":"FR"}"#).ok(),
        };
        let token = Signer::new(&auth).unwrap().sign(&buyer, Timestamp::from_ms(60_000));
        let header = format!("Bearer {token}").into_bytes();
        assert_eq!(verify(&header, 59_999), Ok(buyer));
        assert_eq!(verify(&header, 60_000), Err(refused("the token has expired")));
        for at in 0..header.len() {
            let mut changed = header.clone();
            changed[at] ^= 1;
            assert!(verify(&changed, 0).is_err() && verify(&header[..at], 0).is_err(), "byte {at}");
        }
    }
}
