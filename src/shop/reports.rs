//! What an operator or the shop reads: sales, stock, orders, payments, events and the audit.

use super::Shop;
use crate::{
    model::{
        Audit, Event, Order, OrderFilter, Page, Paging, Payment, PaymentOutcome, Problem, SaleId, SaleStatus, Stock,
        Unavailable,
    },
    mysql::{Lane, Mysql},
};

impl Shop {
    /// By MySQL, not the cache, so that a sale just created or deleted through another replica counts.
    pub async fn require(&self, sale: &SaleId) -> Result<(), Problem> {
        first_epoch(&self.stores.mysql, sale).await?.map(drop).ok_or_else(Problem::sale_not_found)
    }

    pub async fn sale(&self, sale: &SaleId) -> Result<SaleStatus, Problem> {
        self.stores.mysql.sale(sale).await?.ok_or_else(Problem::sale_not_found)
    }

    pub async fn sales(&self, paging: &Paging) -> Result<Page<SaleStatus>, Problem> {
        let limit = paging.limit()?;
        let sales = self.stores.mysql.sales(paging.after()?.as_ref(), limit + 1).await?;
        Ok(Page::of(sales, limit, |status| status.sale.id.to_string()))
    }

    pub async fn stock(&self, sale: &SaleId) -> Result<Stock, Problem> {
        let mut stock = self.stores.stock(sale).await?.ok_or_else(Problem::sale_not_found)?;
        if let Ok(offer) = self.cache.find(sale).await.map(|sale| sale.offer()) {
            stock.items.sort_by_key(|item| offer.index_of(&item.id).unwrap_or(usize::MAX));
        }
        Ok(stock)
    }

    pub async fn audit(&self, sale: &SaleId) -> Result<Audit, Problem> {
        self.stores.audit(sale).await?.ok_or_else(Problem::sale_not_found)
    }

    pub async fn orders(&self, sale: &SaleId, filter: &OrderFilter, paging: &Paging) -> Result<Page<Order>, Problem> {
        let (after, limit) = (paging.after()?, paging.limit()?);
        self.require(sale).await?;
        Ok(self.stores.mysql.orders(sale, filter, after, limit).await?)
    }

    pub async fn payments(
        &self,
        sale: &SaleId,
        outcome: Option<PaymentOutcome>,
        paging: &Paging,
    ) -> Result<Page<Payment>, Problem> {
        let (after, limit) = (paging.after()?, paging.limit()?);
        self.require(sale).await?;
        let payments = self.stores.mysql.payments(sale, outcome, after.as_ref(), limit + 1).await?;
        Ok(Page::of(payments, limit, |payment| payment.reference.to_string()))
    }

    pub async fn events(&self, sale: &SaleId, paging: &Paging) -> Result<Page<Event>, Problem> {
        let (after, limit) = (paging.after()?.unwrap_or(0), paging.limit()?);
        self.require(sale).await?;
        let events = self.stores.mysql.events(Lane::Admin, sale, after, limit + 1).await?;
        Ok(Page::of(events, limit, |event| event.sequence.to_string()))
    }
}

/// `None` unless the sale exists.
pub(super) async fn first_epoch(mysql: &Mysql, sale: &SaleId) -> Result<Option<u64>, Unavailable> {
    let head = mysql.head(Lane::Admin, sale).await?;
    Ok(head.filter(|(head, _)| !head.deleted).map(|(head, _)| head.first_epoch))
}
