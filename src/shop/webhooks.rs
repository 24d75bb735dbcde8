//! What an operator sees of webhooks, and sending a sale's events again.

use super::Shop;
use crate::{
    model::{Page, Problem, SaleId, WebhookBacklog, WebhookReplay},
    mysql::Lane,
};

impl Shop {
    /// A row for each receiver, of one sale or summed over all. A rehearsal has no receivers.
    pub async fn webhook_backlog(&self, sale: Option<&SaleId>) -> Result<Page<WebhookBacklog>, Problem> {
        let mut data = Vec::new();
        let rehearsal = match sale {
            Some(sale) => self.sale(sale).await?.sale.spec.rehearsal,
            None => false,
        };
        if !rehearsal {
            for receiver in self.receivers.iter() {
                data.push(self.stores.mysql.webhook_backlog(Lane::Admin, receiver, sale).await?);
            }
        }
        Ok(Page { data, next: None })
    }

    /// Also ends the chosen receivers' suspensions, which cover every sale.
    pub async fn replay_webhooks(&self, sale: &SaleId, replay: WebhookReplay) -> Result<Page<WebhookBacklog>, Problem> {
        let chosen = match &replay.receiver {
            None => &self.receivers,
            Some(name) if self.receivers.contains(name) => std::slice::from_ref(name),
            Some(_) => return Err(Problem::invalid("receiver", format_args!("is not one of {:?}", self.receivers))),
        };
        if !self.sale(sale).await?.sale.spec.rehearsal {
            for receiver in chosen {
                self.stores.mysql.replay_webhooks(sale, receiver, replay.after).await?;
                self.stores.mysql.resume_receiver(receiver).await?;
            }
        }
        self.webhook_backlog(Some(sale)).await
    }
}
