//! Looks for trades beside the engine, in at most a fifth of a core.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dandori_model::Moment;
use tokio::time::sleep;

use crate::driver::now;
use crate::failure::Result;
use crate::shared::Shared;
use crate::signals::next_round;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// The pause after a search, in times that it took.
const REST: u32 = 4;

pub async fn trade(shared: Arc<Shared>) {
    loop {
        next_round(&shared.signals.trades, round(&shared).await).await;
        sleep(SHORTEST_PAUSE).await;
    }
}

/// Says when the next is due.
async fn round(shared: &Arc<Shared>) -> Result<Option<Moment>> {
    let (mut seekers, next) = shared.driver.look(|core| core.engine.take_seekers(core.now)).await?;
    while !seekers.is_empty()
        && let Some(market) = shared.driver.look(|core| core.engine.market()).await?
    {
        let began = Instant::now();
        let (deal, left) =
            shared.blocking(move |_| Ok((market.search(now(), &mut seekers), seekers))).await?;
        seekers = left;
        if let Some(deal) = deal
            && !shared
                .driver
                .change(move |core| Ok(core.engine.trade(core.now, deal.urgent, deal.flexible)))
                .await?
        {
            seekers.remove(&deal.urgent);
        }
        sleep(began.elapsed() * REST).await;
    }
    Ok(next)
}
