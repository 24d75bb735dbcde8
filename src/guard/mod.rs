//! The entrance: who is asking, and whether they may. A request is judged from memory, at the time that it is given.

mod address;
mod admin_keys;
mod blocklist;
mod claims;
mod crypto;
mod jwks;
mod loader;
mod pass;
mod public_key;
mod rate;
mod seal;
mod signer;
mod token;

use std::net::IpAddr;

use arc_swap::ArcSwap;

use address::Proxies;
pub use admin_keys::{AdminKeys, Scope};
use blocklist::Blocklist;
pub use jwks::count_login_keys;
use loader::Loader;
pub use pass::Pass;
use rate::Limiter;
pub use seal::{Contents, Purpose, Seal};
pub use signer::Signer;
pub use token::{Prevalidated, Tokens, Unverified};

use crate::{
    config::Settings,
    model::{Buyer, BuyerId, Code, Problem, Timestamp},
};

/// One replica's guards, shared by all of its HTTP workers.
pub struct Guard {
    pub tokens: Tokens,
    pub admin_keys: AdminKeys,
    proxies: Proxies,
    blocklist: ArcSwap<Blocklist>,
    loader: Loader,
    per_address: Option<Limiter>,
    per_buyer: Option<Limiter>,
    total: Option<Limiter>,
}

impl Guard {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self {
            tokens: Tokens::new(&settings.auth)?,
            admin_keys: AdminKeys::new(&settings.auth),
            proxies: Proxies::new(&settings.http.trusted_proxies, &settings.http.client_address_header),
            blocklist: ArcSwap::default(),
            loader: Loader::default(),
            per_address: Limiter::new(settings.limits.per_address_rps),
            per_buyer: Limiter::new(settings.limits.per_buyer_rps),
            total: Limiter::new(settings.limits.total_rps),
        })
    }

    /// The first check of a request. `forwarded` are the lines of `http.client_address_header`, in order.
    pub fn admit_address<'a>(
        &self,
        peer: IpAddr,
        forwarded: impl DoubleEndedIterator<Item = &'a [u8]>,
        now: Timestamp,
    ) -> Result<(), Problem> {
        let client = self.proxies.client(peer, forwarded);
        if self.blocklist.load().has_address(client.address) {
            return Err(Problem::new(Code::Blocked, "this address is blocked"));
        }
        let limiter = self.per_address.as_ref().filter(|_| !client.trusted);
        within(limiter, client.network(), now, "too many requests from this address")
            .inspect_err(|_| self.proxies.warn_if_misconfigured(client, now))
    }

    /// Verifies a token, and only then holds its buyer to the blocklist and the rate: a forged token must not be able
    /// to use up somebody's allowance.
    pub async fn admit_buyer(&self, token: Unverified<'_>, now: Timestamp) -> Result<Buyer, Problem> {
        self.admit_verified_buyer(self.tokens.verify(token, now).await?, now)
    }

    pub fn admit_verified_buyer(&self, buyer: Buyer, now: Timestamp) -> Result<Buyer, Problem> {
        self.check_not_blocked(&buyer.id)?;
        within(self.per_buyer.as_ref(), &buyer.id, now, "too many requests from this buyer")?;
        Ok(buyer)
    }

    /// For a buyer whom the shop's back end names.
    pub fn check_not_blocked(&self, buyer: &BuyerId) -> Result<(), Problem> {
        if self.blocklist.load().has_buyer(buyer) {
            return Err(Problem::new(Code::Blocked, "this buyer is blocked"));
        }
        Ok(())
    }

    /// The last check before a request goes to a store, so that answers from memory do not use up the total.
    pub fn admit_to_store(&self, now: Timestamp) -> Result<(), Problem> {
        within(self.total.as_ref(), (), now, "too many requests in total")
    }
}

fn within(
    limiter: Option<&Limiter>,
    key: impl std::hash::Hash,
    now: Timestamp,
    refusal: &'static str,
) -> Result<(), Problem> {
    match limiter {
        Some(limiter) if !limiter.allows(key, now.ms() as u64) => Err(Problem::new(Code::RateLimited, refusal)),
        _ => Ok(()),
    }
}

/// The credentials of an `Authorization: Bearer` header, whose scheme may be in any letter case.
fn bearer(authorization: Option<&[u8]>) -> Option<&[u8]> {
    let (scheme, credentials) = authorization?.split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| credentials.trim_ascii())
}
