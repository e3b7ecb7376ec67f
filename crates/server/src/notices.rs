//! Mail and webhooks. A notice enters the [`outbox`] in the commit of what it tells of, and the [`courier`] takes it
//! from there, so none is lost by a restart and no receiver can slow the engine.

mod courier;
mod letter;
mod nodes;
mod outbox;
mod pace;
mod receiver;
mod send;
mod settings;

use std::sync::Arc;

pub use courier::{Dispatch, test};
use dandori_model::notices::{Notify, NotifyOn};
use dandori_model::{Invalid, JobId};
pub use outbox::Outbox;
pub use receiver::{Receiver, shown};
pub use settings::{MailSettings, NotifySettings};

use crate::api::Caller;
use crate::driver::Core;
use crate::failure::Result;
use crate::shared::Shared;

/// Whether the site lets a user name these receivers.
pub fn check(shared: &Shared, _: &Caller, notify: Option<&Notify>) -> Result<()> {
    let to = notify.map(|notify| &notify.to[..]).unwrap_or_default();
    Ok(shared.notify.admit(shared.mail.as_ref(), to).map(drop)?)
}

/// In the commit that adds the job, before the engine knows it.
pub fn attach(core: &mut Core, caller: &Caller, job: JobId, notify: Option<&Notify>) -> Result<()> {
    let Some(wish) = notify.filter(|wish| **wish != Notify::default()) else { return Ok(()) };
    let standing = core.outbox.choice(&caller.user);
    if wish.to.is_empty() && wish.on != Some(NotifyOn::Never) && standing.is_none_or(|it| it.to.is_empty()) {
        let why = "there is nobody to tell; add --notify ADDRESS, or choose for all your jobs with `dandori notify set`";
        return Err(Invalid(why.into()).into());
    }
    if standing.is_none() {
        core.outbox.choose(&core.store, &caller.user, Notify::default())?;
    }
    Ok(core.store.put_job_notices(job, wish)?)
}

pub async fn deliver(shared: Arc<Shared>) {
    tokio::join!(nodes::watch(&shared), courier::run(&shared));
}
