//! Keeps the ledger of usage folded.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::failure::Result;
use crate::shared::Shared;

/// Lets a flood of short tasks gather, so that it costs few commits.
const REST: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(60);

pub async fn keep(shared: Arc<Shared>) {
    loop {
        if let Err(failure) = fold_for_ever(&shared).await {
            log::warn!("cannot add up the usage: {}", failure.message);
        }
        sleep(AFTER_FAILURE).await;
    }
}

async fn fold_for_ever(shared: &Arc<Shared>) -> Result<()> {
    let rates = shared.rates.clone();
    let adopted = shared
        .driver
        .change(move |core| Ok(core.store.adopt_rates(&rates).map(|()| core.store.usage_bell())?));
    let bell = adopted.await?;
    loop {
        while fold_some(shared).await? {}
        bell.notified().await;
        sleep(REST).await;
    }
}

/// Says whether there is more.
async fn fold_some(shared: &Arc<Shared>) -> Result<bool> {
    let fold = shared.blocking(|shared| shared.read_now(|reader| Ok(reader.next_fold(&shared.rates)?)));
    let Some(fold) = fold.await? else { return Ok(false) };
    shared.driver.change(move |core| Ok(core.store.store_fold(&fold).map(|()| !fold.is_last)?)).await
}
