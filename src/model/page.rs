//! Lists: `?after=&limit=` in, `{"data", "next"}` out.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Problem;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub data: Vec<T>,
    /// The `after` for the next page, or null on the last one.
    #[schema(required)]
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// From up to `limit + 1` rows. The extra one only shows that there is a next page.
    pub fn of(mut data: Vec<T>, limit: usize, cursor: impl Fn(&T) -> String) -> Self {
        let more = data.len() > limit;
        data.truncate(limit);
        Self { next: data.last().filter(|_| more).map(cursor), data }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
pub struct Paging {
    /// The `next` of the page before.
    pub after: Option<String>,
    /// A page has at most 1000 entries, however many are asked for.
    #[param(minimum = 1, default = json!(Paging::DEFAULT_LIMIT))]
    pub limit: Option<usize>,
}

impl Paging {
    const DEFAULT_LIMIT: usize = 100;
    pub const MAX_LIMIT: usize = 1000;

    /// A larger limit than the maximum gets the maximum, and `next` leads to the rest.
    pub fn limit(&self) -> Result<usize, Problem> {
        match self.limit {
            Some(0) => Err(Problem::invalid("limit", "must be at least 1")),
            limit => Ok(limit.unwrap_or(Self::DEFAULT_LIMIT).min(Self::MAX_LIMIT)),
        }
    }

    pub fn after<T: FromStr>(&self) -> Result<Option<T>, Problem> {
        let after = self.after.as_deref().filter(|after| !after.is_empty());
        after.map(str::parse).transpose().map_err(|_| Problem::invalid("after", "is not a cursor of this list"))
    }
}
