//! The admin port's bearer keys, and what each may do.

use ring::digest::{Digest, SHA256, digest};
use subtle::ConstantTimeEq;

use super::bearer;
use crate::{
    config::Auth,
    model::{Code, Problem},
};

/// Each scope may do all that the lesser ones may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Read,
    /// Also orders, payments and passes.
    Shop,
    Admin,
}

/// Keys are compared as digests, so that the time taken shows neither their bytes nor their lengths.
pub struct AdminKeys(Vec<(Digest, Scope)>);

impl AdminKeys {
    pub fn new(auth: &Auth) -> Self {
        let lists = [(&auth.read_key, Scope::Read), (&auth.shop_key, Scope::Shop), (&auth.admin_key, Scope::Admin)];
        let keys = lists.iter().flat_map(|(keys, scope)| keys.expose().map(|key| (key.as_bytes(), *scope)));
        Self(keys.map(|(key, scope)| (digest(&SHA256, key), scope)).collect())
    }

    /// The scope of the key in an `Authorization` header, if that is at least `needed`.
    pub fn check(&self, authorization: Option<&[u8]>, needed: Scope) -> Result<(), Problem> {
        let key = bearer(authorization)
            .ok_or_else(|| Problem::new(Code::Unauthenticated, "send a key as Authorization: Bearer"))?;
        let given = digest(&SHA256, key);
        let matching = self.0.iter().filter(|(known, _)| known.as_ref().ct_eq(given.as_ref()).into());
        match matching.map(|(_, scope)| *scope).max() {
            None => Err(Problem::new(Code::Unauthenticated, "the key is not known")),
            Some(scope) if scope >= needed => Ok(()),
            Some(_) if needed == Scope::Admin => Err(Problem::new(Code::Forbidden, "this needs auth.admin_key")),
            Some(_) => Err(Problem::new(Code::Forbidden, "this needs auth.shop_key or auth.admin_key")),
        }
    }
}
