//! Erasing a buyer's personal data from orders, and so from events, and from the reasons that operators wrote.

use std::ops::Range;

use foldhash::HashSet;

use super::Shop;
use crate::model::{BuyerId, Details, Object, Problem, Unavailable};

impl Shop {
    /// Returns how many orders the buyer has. It fails while an order may be queued, whose data would arrive afterwards.
    pub async fn erase(&self, buyer: &BuyerId) -> Result<usize, Problem> {
        let mut queued = Ok(false);
        for sale in self.cache.all().iter().filter(|sale| !sale.is_settled()) {
            if queued == Ok(false) {
                queued = self.stores.redis.queued(&sale.id, buyer).await.map(|orders| !orders.is_empty());
            }
        }
        let mysql = &self.stores.mysql;
        let orders = mysql.find_personal_data(buyer).await?;
        // The orders are erased last: a retry after a failure needs their e-mail addresses.
        let emails = collect_emails(&orders);
        if !emails.is_empty() {
            mysql.redact_block_reasons(|reason| redact_emails(reason, &emails)).await?;
            mysql.redact_adjustment_reasons(|reason| redact_emails(reason, &emails)).await?;
        }
        mysql.clear_block_reason(buyer).await?;
        mysql.erase(buyer).await?;
        if queued? { Err(Unavailable::Queued.into()) } else { Ok(orders.len()) }
    }
}

/// In lower case. An order from the shop's back end has no token, so only its address or metadata can hold one.
fn collect_emails(orders: &[Details]) -> HashSet<String> {
    let mut emails = HashSet::default();
    let mut add_emails = |text: &str| emails.extend(find_emails(text).map(|range| text[range].to_lowercase()));
    for details in orders {
        details.email.as_deref().into_iter().for_each(&mut add_emails);
        let objects = [&details.address, &details.paid_address, &details.metadata].into_iter().flatten();
        objects.flat_map(Object::iter_string_values).for_each(|value| add_emails(&value));
    }
    emails
}

/// `None` if `text` holds none of `emails`.
fn redact_emails(text: &str, emails: &HashSet<String>) -> Option<String> {
    let mut output = String::new();
    let mut copied_end = 0;
    for range in find_emails(text).filter(|range| emails.contains(&text[range.clone()].to_lowercase())) {
        output.extend([&text[copied_end..range.start], "[erased]"]);
        copied_end = range.end;
    }
    (copied_end > 0).then(|| output + &text[copied_end..])
}

/// The byte ranges of whole e-mail addresses, so that `ann@x.test` never matches within `joann@x.test`.
fn find_emails(text: &str) -> impl Iterator<Item = Range<usize>> {
    // The CJK blocks start at U+2E80. Those scripts put no space around an address, so they delimit it.
    let is_alphanumeric = |character: char| character.is_alphanumeric() && character < '\u{2e80}';
    let is_delimiter = move |character: char| !is_alphanumeric(character) && !"@.-_+%'".contains(character);
    text.split(is_delimiter).filter_map(move |word| {
        let word = word.trim_matches(|character| !is_alphanumeric(character));
        let (local_part, domain) = word.split_once('@')?;
        // An apostrophe after the domain starts a possessive.
        let domain_length = domain.find('\'').unwrap_or(domain.len());
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        Some(start..start + local_part.len() + 1 + domain_length)
    })
}
